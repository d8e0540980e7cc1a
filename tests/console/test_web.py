"""The pages and the API, with no Kafka and no browser."""

import re

import numpy as np
import pytest
from fastapi.testclient import TestClient

from regraft import metrics
from regraft.console.access import Access
from regraft.console.desk import Desk
from regraft.console.masking import Mask
from regraft.console.queue import RefusedError
from regraft.console.users import set_password
from regraft.console.web import api, pages, sign_in
from regraft.console.web.app import MAX_BODY_BYTES, build_app
from regraft.durations import HOUR, wall_ms
from regraft.input_fields import MASK
from regraft.messages import (
    CaseReport,
    Chargeback,
    ChargebackReport,
    Concentration,
    ImportReceipt,
    SuspiciousLeaf,
    Transaction,
)
from regraft.model.base import Upstream
from regraft.model.money import Money
from regraft.settings import Settings
from regraft.streaming.cluster import KafkaUnavailable
from tests.support.console import (
    BALANCE,
    EMAIL,
    PASSWORD,
    RULE,
    Recorder,
    drift,
    grafted_model,
    request,
    small_model,
    version,
    window,
)

PAGE = {"Accept": "text/html"}


class Site:
    def __init__(self, folder, input=None, **console):
        self.kafka, self.users_file = Recorder(), folder / "users.json"
        self.desk = Desk(
            Settings.model_validate({"console": console, "input": input or {}}), self.kafka
        )
        self.desk.ready.set()
        self.access = Access(self.users_file)
        self.app = build_app(self.desk, self.access)
        self.stranger = TestClient(self.app, follow_redirects=False)

    def client(self, name="ana", role="operator"):
        token = self.access.guest_token(name, role)
        return TestClient(self.app, headers={"Authorization": f"Bearer {token}"})

    def sign_in(self, **form):
        set_password(self.users_file, "ana", None, PASSWORD)
        return self.stranger.post("/sign-in", data={"name": "ana", "password": PASSWORD, **form})


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def answering(key, verdict="fraud"):
    return {"answers": [{"transaction_id": key, "verdict": verdict}]}


def test_only_an_approver_sends_chargebacks_and_they_are_kept_with_no_recorder(site):
    body = {"chargebacks": [{"transaction_id": "a", "date": "2024-03-14"}]}
    assert site.client().post("/api/chargebacks", json=body).status_code == 403
    bank = site.client("bank", "approver")
    bad = {"chargebacks": [{"transaction_id": "a", "date": "14 March"}]}
    assert bank.post("/api/chargebacks", json=bad).status_code == 422
    reply = bank.post("/api/chargebacks", json=body)
    assert (reply.status_code, reply.json()) == (202, {"sent": 1, "receipt": None})
    assert site.kafka.chargebacks == [Chargeback("a", 1_710_374_400_000)]


def test_a_concentration_is_shown_without_masked_values(tmp_path):
    site, example = Site(tmp_path, mask=["email"]), request("a").transaction
    found = Concentration(None, RULE, 275, 439, 0.01, "a", example, wall_ms())
    report = ChargebackReport(wall_ms(), 439, 0, 0, None, False, concentrations=[found])
    site.desk.take([version(1), report])
    site.kafka.receipt = ImportReceipt("i", 439, 0, 0, 0, 0, [], 0, [found])
    body = {"chargebacks": [{"transaction_id": "a"}]}
    reply = site.client("bank", "approver").post("/api/chargebacks", json=body)
    assert reply.json()["receipt"]["concentrations"][0]["chargebacks"] == 275
    assert EMAIL not in reply.text
    assert "Infinity" not in reply.text
    for path in ("/", "/api/overview"):
        text = site.client().get(path).text
        assert "275 of 439 chargebacks are where amount" in text
        assert EMAIL not in text


def test_every_route_but_health_and_sign_in_refuses_a_stranger(site):
    site.desk.take([version(1)])
    declared = [route for each in (api, pages, sign_in) for route in each.router.routes]
    routes = {(method, route.path) for route in declared for method in route.methods}
    routes |= {("GET", path) for path in ("/health", "/api/openapi.json", "/static/queue.js", "/x")}
    assert len(routes) > 20
    let_in = set()
    for method, path in routes:
        url = path.format(number=1, action="rollback")
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            reply = site.stranger.request(method, url, headers=headers)
            if "WWW-Authenticate" not in reply.headers or reply.status_code != 401:
                let_in.add(path)
    assert let_in == {"/health", "/sign-in", "/sign-in/link", "/sign-in/base.css"}
    assert site.kafka.commands == []


def test_signing_out_ends_the_session_for_a_copied_cookie_too(site):
    cookie = site.sign_in().headers["set-cookie"]
    assert "httponly" in cookie
    assert site.stranger.get("/api/queue").status_code == 200
    site.stranger.post("/sign-out")
    copied = {"Cookie": cookie.partition(";")[0]}
    assert site.stranger.get("/api/queue", headers=copied).status_code == 401


def test_behind_tls_the_cookie_is_secure(tmp_path):
    assert "; secure" in Site(tmp_path, https=True).sign_in().headers["set-cookie"]


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/versions/3", "/versions/3"), ("//example.org", "/"), ("/\\example.org", "/")],
)
def test_sign_in_leads_only_to_the_console(site, wanted, reached):
    assert site.sign_in(next=wanted).headers["location"] == reached


def test_a_link_signs_in_once(site):
    link = f"/sign-in/link?code={site.access.guest_link_code('you', 'approver')}"
    assert TestClient(site.app).get(link).status_code == 200
    assert site.stranger.get(link).status_code == 401


def test_wrong_passwords_are_throttled(site):
    statuses = [site.sign_in(password="wrong").status_code for _ in range(6)]
    assert statuses == [401] * 5 + [429]


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://testserver:81"}]
)
def test_another_site_cannot_use_a_session(site, headers):
    site.desk.take([request("a")])
    site.sign_in()
    assert (
        site.stranger.post("/api/labels", json=answering("a"), headers=headers).status_code == 403
    )
    assert site.kafka.labels == []
    assert site.stranger.post("/api/labels", json=answering("a")).status_code == 200


def test_large_and_malformed_bodies_are_refused_with_the_cause(site):
    huge = b"name=" + b"x" * MAX_BODY_BYTES
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert site.stranger.post("/sign-in", content=huge, headers=form).status_code == 413
    assert site.client().post("/api/labels", content=iter([huge])).status_code == 413
    reply = site.client().post("/api/labels", json=answering("a", "maybe"))
    assert reply.status_code == 422
    assert "answers.0.verdict" in reply.json()["detail"]


def test_an_answer_is_confirmed_only_once_kafka_has_it(site):
    site.desk.take([request("a")])
    client = site.client()
    site.kafka.failure = KafkaUnavailable("Kafka is down")
    assert client.post("/api/labels", json=answering("a")).status_code == 503
    assert [x["transaction_id"] for x in client.post("/api/leases").json()["requests"]] == ["a"]
    site.kafka.failure = None
    both = {"answers": answering("a")["answers"] + answering("b")["answers"]}
    receipt = client.post("/api/labels", json=both).json()
    assert (receipt["confirmed"], list(receipt["refused"])) == (["a"], ["b"])
    assert [(x.transaction_id, x.labelled_by) for x in site.kafka.labels] == [("a", "ana")]


def test_nothing_is_served_until_the_topics_are_read(site):
    site.desk.ready.clear()
    assert site.stranger.get("/health").status_code == 503
    assert site.client().post("/api/leases").status_code == 503


@pytest.mark.parametrize("reason", ["audit", "follow_up"])
def test_a_request_from_the_budget_hides_the_score_and_the_upstream_score(site, reason):
    upstream = Upstream(1, np.array([0.0, 1e4]), np.array([0.1, 0.9]))
    site.desk.take([version(1, model=small_model(base=upstream)), request("a", reason=reason)])
    reply = site.client().post("/api/leases")
    (shown,) = reply.json()["requests"]
    assert (shown["kind"], shown["score"]) == ("audit", None)
    assert shown["fields"] == {"merchant": "Corner Shop", "amount": 250, "email": EMAIL}
    page = site.client().post("/queue/next").text
    assert not re.search(r"0\.4375|44%|0\.0123|follow|Leaf|balance", reply.text + page)


def test_a_flagged_request_comes_with_the_reasons_of_the_version_that_flagged_it(site):
    site.desk.take([version(1, model=grafted_model()), version(2), request("a")])
    score = site.client().post("/api/leases").json()["requests"][0]["score"]
    assert score["probability"] == 0.4375
    assert score["graft"] == ["amount > 40", f'email is "{EMAIL}"']
    assert [condition.split()[0] for condition in score["path"]] == ["amount", "balance"]
    (bare,) = site.client().post("/api/leases", json={"reasons": False}).json()["requests"]
    assert bare["score"] == score | {"graft": [], "path": []}


def test_the_overview_gives_the_last_day_and_week(tmp_path):
    site, start_ms = Site(tmp_path), wall_ms() - HOUR // 2
    trailing = drift(day=window(start_ms, 240), week=window(start_ms, 480))
    site.desk.take([version(1), window(start_ms), trailing])
    client = site.client()
    assert "Day: 240 (120 to 480)" in client.get("/").text
    assert client.get("/api/overview").json()["week"]["loss"]["high"] == 960


def everything_shown(site):
    site.desk.take(
        [
            version(1),
            version(2, model=grafted_model(), summary=f"Flag where {RULE}"),
            version(3, "waiting", summary=f"Withdraw {RULE}"),
            window(wall_ms() - HOUR // 2),
            drift(
                cases=[CaseReport(1, 0.9, 3, RULE, 0.5, 0.01, 0, 9, 4)],
                suspicious_leaves=[SuspiciousLeaf(3, 4, 1)],
            ),
            request("a", model_version=2),
        ]
    )
    client = site.client()
    paths = ["/", "/model", "/versions", "/versions/3", "/api/overview", "/api/versions"]
    replies = [client.get(path) for path in (*paths, "/api/versions/2", "/api/versions/3")]
    replies += [client.post("/api/leases"), client.post("/queue/next")]
    assert {reply.status_code for reply in replies} == {200}
    return [reply.text for reply in replies]


def test_masked_values_appear_nowhere(tmp_path):
    secret = re.compile(rf"{EMAIL}|(?<!\d){BALANCE:.0f}(?!\d)")
    assert all(map(secret.search, everything_shown(Site(tmp_path))))
    for text in everything_shown(Site(tmp_path, mask=["Email", "balance"])):
        assert MASK in text
        assert not secret.search(text)


@pytest.mark.parametrize(
    "mask", [["customer"], ["after.Customer"], ["customer.e_mail", "customer.funds"]]
)
def test_a_field_is_masked_by_its_path_too(tmp_path, mask):
    fields = {"email": "customer.email", "balance": "after.customer.funds"}
    for text in everything_shown(Site(tmp_path, {"fields": fields}, mask=mask)):
        assert not re.search(rf"{EMAIL}|(?<!\d){BALANCE:.0f}(?!\d)", text)


def test_a_field_that_is_shown_by_its_path_is_masked_by_its_name(tmp_path):
    site = Site(tmp_path, {"fields": {"email": "customer.contact"}}, mask=["email"])
    site.desk.take([version(1), request("a", shown={"after.customer.contact": EMAIL, "b": "c"})])
    (leased,) = site.desk.lease("ana", 1)
    assert (leased.fields["after.customer.contact"], leased.fields["b"]) == (MASK, "c")


def test_an_audit_hides_the_upstream_score_under_each_of_its_names(tmp_path):
    site = Site(tmp_path, {"fields": {"balance": "vendor.score"}})
    model = small_model(base=Upstream(1, np.array([0.5]), np.array([0.5])))
    shown = {"vendor.score": "8642", "after.vendor.score": "8642", "vendor.name": "Acme"}
    site.desk.take([version(1, model=model), request("a", reason="audit", shown=shown)])
    assert list(site.desk.lease("ana", 1)[0].fields) == ["vendor.name", "amount", "email"]


@pytest.mark.parametrize("mask", [["order"], ["ref", "paid_at"]])
def test_a_request_whose_id_and_time_are_masked_can_be_answered_and_undone(tmp_path, mask):
    site = Site(tmp_path, {"id": "order.key", "time": "order.at"}, mask=mask)
    asked = request("secret-7", shown={"order.key": "secret-7"})
    site.desk.take([version(1, model=small_model(id_field="ref", time_field="paid_at")), asked])
    client = site.client()
    replies = [client.post("/queue/next"), client.post("/api/leases")]
    (leased,) = replies[1].json()["requests"]
    assert (leased["time_ms"], leased["requested_at_ms"]) == (None, None)
    assert "UTC" not in replies[0].text
    name = leased["transaction_id"]
    for verdict in ("fraud", "withdrawn"):
        replies.append(client.post("/queue/next", json=answering(name, verdict)["answers"][0]))
        assert f'data-id="{name}"' in replies[-1].text
    replies.append(client.post("/api/labels", json=answering(name, "genuine")))
    assert replies[-1].json() == {"confirmed": [name], "refused": {}}
    assert [(each.transaction_id, each.verdict) for each in site.kafka.labels] == [
        ("secret-7", verdict) for verdict in ("fraud", "withdrawn", "genuine")
    ]
    assert not any("secret-7" in reply.text for reply in replies)


def test_a_mask_covers_a_record_but_not_a_longer_name():
    mask = Mask(Settings.model_validate({"console": {"mask": ["card", "emial"]}}))
    assert mask.text('card_type is "a" and card.bin > 4') == f'card_type is "a" and card.bin {MASK}'
    assert mask.idle(["card.bin", "email"]) == ["emial"]


def test_the_tree_has_grafts_above_it_and_lights_changed_and_suspicious_leaves(site):
    site.desk.take(
        [
            version(1),
            version(2, model=grafted_model()),
            drift(suspicious_leaves=[SuspiciousLeaf(3, 4, 1)]),
        ]
    )
    detail = site.client().get("/api/versions/2").json()
    assert [node["id"] for node in detail["nodes"] if node["changed"]] == [4]
    assert [node["id"] for node in detail["nodes"] if node["suspicion"]] == [3]
    assert len(detail["differences"]) == 2
    page = site.client().get("/model").text
    assert page.index('id="node-9"') < page.index('class="map"')
    assert re.findall(r'<circle class="(changed|suspicious)"', page) == ["suspicious", "changed"]


def test_a_factor_on_every_leaf_is_shown_on_later_versions_too(site):
    site.desk.take([version(n, model=small_model(level=0.5)) for n in (1, 2)])
    assert "odds \N{MULTIPLICATION SIGN}0.5 in every leaf" in site.client().get("/model").text


def test_the_roll_back_button_undoes_a_repair_with_its_refinements(site):
    kinds = ("publish", "replace", "graft", "refine", "refine")
    site.desk.take(version(n, kind=kind) for n, kind in enumerate(kinds, 1))
    page = site.client("bo", "approver").get("/model").text
    assert re.findall(r"/versions/(\d+)/rollback", page) == ["2"]


def test_only_an_approver_changes_the_model(site):
    site.desk.take([version(1), version(2, "waiting")])
    for path in ("/api/versions/2/approve", "/versions/1/rollback"):
        assert site.client().post(path).status_code == 403
    approver = site.client("bo", "approver")
    assert approver.post("/api/versions/7/approve").status_code == 404
    assert approver.post("/api/versions/2/approve", json={"reason": "ok"}).status_code == 200
    assert site.kafka.commands == [("approve", "bo", "ok", 2)]
    site.kafka.failure = RefusedError("it is not waiting")
    assert approver.post("/api/versions/2/approve").status_code == 409


def test_versions_come_in_pages_and_old_ones_are_fetched(site):
    site.desk.take(version(n, kind="refine" if n % 2 else "graft") for n in range(100, 106))
    client = site.client()

    def numbers(query):
        return [each["version"] for each in client.get(f"/api/versions?{query}").json()]

    assert numbers("count=2&before=104") == [103, 102]
    assert numbers("minor=false") == [105, 104, 102, 100]
    old = client.get("/api/versions/5").json()
    assert (old["summary"], old["status"]) == ("From far back", "replaced")


@pytest.mark.parametrize("path", ["/", "/queue", "/model", "/versions", "/docs", "/sign-in"])
def test_with_no_data_each_page_shows_nothing_green_and_names_no_other_host(site, path):
    reply = site.client().get(path, headers=PAGE)
    assert reply.status_code == (404 if path == "/model" else 200)
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r'(src|href)="(\w+:)?//|banner good', reply.text)


def test_wild_times_and_numbers_do_not_break_the_queue(site):
    wild = Transaction(2**62, {"amount": float("inf"), "balance": float("nan")}, {})
    site.desk.take([version(1), request("a", transaction=wild)])
    assert site.client().post("/queue/next").text.count('class="missing"') == 3


def test_waiting_and_leased_requests_reach_the_metrics(site):
    site.desk.take([request(key) for key in "abc"])
    site.client().post("/api/leases")
    site.desk.update_metrics()
    value = metrics.REGISTRY.get_sample_value
    assert [value("regraft_queue_requests", {"state": s}) for s in ("waiting", "leased")] == [2, 1]


def test_money_is_shown_with_its_currency(site):
    model = small_model(money=Money.stated(amounts_in="EUR"))
    site.desk.take([version(9, model=model), window(wall_ms() - HOUR)])
    ana = site.client()
    assert "100 EUR</strong>" in ana.get("/").text
    assert ana.get("/api/overview").json()["currency"] == "EUR"
