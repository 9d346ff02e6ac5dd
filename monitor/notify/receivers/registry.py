"""Each kind of receiver, and how the `[[notify]]` tables become them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.notify.receivers.base import Receiver
from monitor.settings import by_kind, with_distinct_labels

RECEIVERS = {
    "alertmanager": "monitor.notify.receivers.alertmanager:AlertmanagerReceiver",
    "webhook": "monitor.notify.receivers.webhook:WebhookReceiver",
    "slack": "monitor.notify.receivers.slack:SlackReceiver",
}
MAX_RECEIVERS = 50  # Each can have a request, and so a thread, under way.

Receivers = Annotated[
    tuple[Annotated[Receiver, by_kind(RECEIVERS)], ...],
    Field(max_length=MAX_RECEIVERS),
    AfterValidator(with_distinct_labels),
]
