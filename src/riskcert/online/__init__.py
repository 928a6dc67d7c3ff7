"""Limits that track a record in time, with a claim that assumes nothing about the record."""

from riskcert.online.records import Tracked, track
from riskcert.online.tracker import Limits, Tracker

__all__ = ["Limits", "Tracked", "Tracker", "track"]
