"""Notifications: the outbox's delivery, and each kind of receiver."""
