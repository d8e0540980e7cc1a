# `make generate` writes this file. Route by `severity`: a page means that payments go undecided or
# money is being lost now, and a ticket can wait for the morning.
groups:
- name: regraft
  rules:
  - alert: RegraftKafkaUnreachable
    expr: max by (job, subject) (regraft_concern{name="KafkaUnreachable"}) == 1
    for: 1m
    labels:
      severity: page
    annotations:
      summary: 'Kafka does not answer{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftkafkaunreachable
  - alert: RegraftTopicMissing
    expr: max by (job, subject) (regraft_concern{name="TopicMissing"}) == 1
    for: 1m
    labels:
      severity: page
    annotations:
      summary: 'A topic is missing{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regrafttopicmissing
  - alert: RegraftScoringStopped
    expr: max by (job, subject) (regraft_concern{name="ScoringStopped"}) == 1 or max by (job) (label_replace(time() - max by (job, part) (max_over_time(regraft_heartbeat_timestamp_seconds{part="scorer"}[3d])) > 60, "subject", "$1", "part", "(.*)"))
    for: 2m
    labels:
      severity: page
    annotations:
      summary: 'Nothing is being decided{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftscoringstopped
  - alert: RegraftMostMessagesFail
    expr: max by (job, subject) (regraft_concern{name="MostMessagesFail"}) == 1
    for: 2m
    labels:
      severity: page
    annotations:
      summary: 'Most messages become dead letters{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftmostmessagesfail
  - alert: RegraftRegistryUnavailable
    expr: max by (job, subject) (regraft_concern{name="RegistryUnavailable"}) == 1
    for: 5m
    labels:
      severity: page
    annotations:
      summary: 'Transactions wait for the registry{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftregistryunavailable
  - alert: RegraftScorersBehind
    expr: max by (job, subject) (regraft_concern{name="ScorersBehind"}) == 1
    for: 10m
    labels:
      severity: page
    annotations:
      summary: 'Scorers are behind{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftscorersbehind
  - alert: RegraftMessagesDeletedUnread
    expr: max by (job, subject) (regraft_concern{name="MessagesDeletedUnread"}) == 1
    for: 0s
    labels:
      severity: page
    annotations:
      summary: 'Messages were deleted unread{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftmessagesdeletedunread
  - alert: RegraftFlagsJumped
    expr: max by (job, subject) (regraft_concern{name="FlagsJumped"}) == 1
    for: 5m
    labels:
      severity: page
    annotations:
      summary: 'Far more transactions are flagged than usual{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftflagsjumped
  - alert: RegraftFraudIsPassing
    expr: max by (job, subject) (regraft_concern{name="FraudIsPassing"}) == 1
    for: 15m
    labels:
      severity: page
    annotations:
      summary: 'Fraud is getting through{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftfraudispassing
  - alert: RegraftStateUnknown
    expr: max by (job, subject) (regraft_concern{name="StateUnknown"}) == 1
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: 'The state is unknown{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftstateunknown
  - alert: RegraftPartStopped
    expr: max by (job, subject) (regraft_concern{name="PartStopped"}) == 1 or max by (job, subject) (label_replace(time() - max by (job, part) (max_over_time(regraft_heartbeat_timestamp_seconds{part!="scorer"}[3d])) > 60, "subject", "$1", "part", "(.*)"))
    for: 4m
    labels:
      severity: ticket
    annotations:
      summary: 'A part is not working{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftpartstopped
  - alert: RegraftStateLost
    expr: max by (job, subject) (regraft_concern{name="StateLost"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'A part has lost its state{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftstatelost
  - alert: RegraftDecisionLogDamaged
    expr: max by (job, subject) (regraft_concern{name="DecisionLogDamaged"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'The decision log is damaged{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftdecisionlogdamaged
  - alert: RegraftScorersOnAnotherModel
    expr: max by (job, subject) (regraft_concern{name="ScorersOnAnotherModel"}) == 1
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: 'Scorers do not use the live version{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftscorersonanothermodel
  - alert: RegraftModelRefused
    expr: max by (job, subject) (regraft_concern{name="ModelRefused"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'A model was refused{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftmodelrefused
  - alert: RegraftFlagsFell
    expr: max by (job, subject) (regraft_concern{name="FlagsFell"}) == 1
    for: 30m
    labels:
      severity: ticket
    annotations:
      summary: 'Far fewer transactions are flagged than usual{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftflagsfell
  - alert: RegraftFeatureVanished
    expr: max by (job, subject) (regraft_concern{name="FeatureVanished"}) == 1
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: 'A feature has vanished{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftfeaturevanished
  - alert: RegraftEverythingSkipped
    expr: max by (job, subject) (regraft_concern{name="EverythingSkipped"}) == 1
    for: 30m
    labels:
      severity: ticket
    annotations:
      summary: 'Every message is skipped{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regrafteverythingskipped
  - alert: RegraftDeadLetters
    expr: max by (job, subject) (regraft_concern{name="DeadLetters"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Some messages have no decision{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftdeadletters
  - alert: RegraftRepeatedIds
    expr: max by (job, subject) (regraft_concern{name="RepeatedIds"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Transactions share ids{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftrepeatedids
  - alert: RegraftWrongTimes
    expr: max by (job, subject) (regraft_concern{name="WrongTimes"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Transactions have wrong times{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftwrongtimes
  - alert: RegraftOwnMessagesUnreadable
    expr: max by (job, subject) (regraft_concern{name="OwnMessagesUnreadable"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Some of Regraft''s own messages were skipped{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftownmessagesunreadable
  - alert: RegraftRebuildFailed
    expr: max by (job, subject) (regraft_concern{name="RebuildFailed"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'A rebuild failed{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftrebuildfailed
  - alert: RegraftCommandWaits
    expr: max by (job, subject) (regraft_concern{name="CommandWaits"}) == 1
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: 'A command waits{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftcommandwaits
  - alert: RegraftRepairAwaitsApproval
    expr: max by (job, subject) (regraft_concern{name="RepairAwaitsApproval"}) == 1
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: 'A repair needs approval{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftrepairawaitsapproval
  - alert: RegraftPartBehind
    expr: max by (job, subject) (regraft_concern{name="PartBehind"}) == 1
    for: 30m
    labels:
      severity: ticket
    annotations:
      summary: 'A part is behind{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftpartbehind
  - alert: RegraftMonitorSilent
    expr: max by (job, subject) (regraft_concern{name="MonitorSilent"}) == 1
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: 'The loss is unknown{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftmonitorsilent
  - alert: RegraftNoLabels
    expr: max by (job, subject) (regraft_concern{name="NoLabels"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'No labels for a day or more{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftnolabels
  - alert: RegraftNoLabelsYet
    expr: max by (job, subject) (regraft_concern{name="NoLabelsYet"}) == 1
    for: 1d
    labels:
      severity: ticket
    annotations:
      summary: 'No labels yet{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftnolabelsyet
  - alert: RegraftFewLabels
    expr: max by (job, subject) (regraft_concern{name="FewLabels"}) == 1
    for: 1d
    labels:
      severity: ticket
    annotations:
      summary: 'Too few labels to see by{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftfewlabels
  - alert: RegraftOperatorDisagrees
    expr: max by (job, subject) (regraft_concern{name="OperatorDisagrees"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'An operator''s answers are unlike the rest{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftoperatordisagrees
  - alert: RegraftRequestsGoUnanswered
    expr: max by (job, subject) (regraft_concern{name="RequestsGoUnanswered"}) == 1
    for: 1h
    labels:
      severity: ticket
    annotations:
      summary: 'Label requests go unanswered{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftrequestsgounanswered
  - alert: RegraftChargebacksConcentrated
    expr: max by (job, subject) (regraft_concern{name="ChargebacksConcentrated"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Chargebacks are concentrated in one place{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftchargebacksconcentrated
  - alert: RegraftChargebacksStopped
    expr: max by (job, subject) (regraft_concern{name="ChargebacksStopped"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Chargebacks have stopped or thinned{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftchargebacksstopped
  - alert: RegraftChargebacksLate
    expr: max by (job, subject) (regraft_concern{name="ChargebacksLate"}) == 1
    for: 0s
    labels:
      severity: ticket
    annotations:
      summary: 'Chargebacks take longer than the settings say{{ with $labels.subject }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regraftchargebackslate
  - alert: RegraftTargetDown
    expr: up{job=~"regraft.*"} == 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: 'Prometheus cannot scrape a part{{ with $labels.instance }}: {{ . }}{{ end }}.'
      runbook: docs/runbook.md#regrafttargetdown
