"""A backtest as one self-contained HTML page."""

from regraft.offline.report.page import write_report

__all__ = ["write_report"]
