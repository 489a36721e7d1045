"""The webhook, as every program sees it."""

from persona_tasks.feature import Feature
from persona_tasks.features.webhook.settings import SECRET, WebhookSettings, read_secret, url_of

FEATURE = Feature(
    settings=WebhookSettings,
    keys=(SECRET,),
    check_keys=lambda settings, home: url_of(settings) and read_secret(home),
)
