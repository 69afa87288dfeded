"""Sending a notification by e-mail, through the SMTP server in the service's settings."""

import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate
from typing import Literal, Self

from pydantic import Field, SecretStr

from holdpace.errors import HoldpaceError
from holdpace.settings import Settings, variable
from holdpace.text import one_line
from holdpace_service.alerts.notifications.message import Message
from holdpace_service.storage.columns import lookup_key

ADDRESS = r"[A-Za-z0-9_+'-][A-Za-z0-9._+'-]{0,63}@[A-Za-z0-9][A-Za-z0-9.-]{0,252}"
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_TIMEOUT_SECONDS = 10


class SmtpSettings(Settings):
    """The `HOLDPACE_SMTP_*` variables."""

    smtp_host: str = ""
    smtp_port: int | None = Field(None, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_from: str = Field("", pattern=f"^({ADDRESS})?$")
    smtp_user: str = ""
    smtp_password: SecretStr = SecretStr("")
    smtp_ca_file: str | None = None

    @classmethod
    def require(cls) -> Self:
        """Load the settings, and refuse them if they are incomplete or would expose the password."""
        settings = cls.load()
        if not (settings.smtp_host and settings.smtp_from):
            raise HoldpaceError(
                f"e-mail needs {variable('smtp_host')} and {variable('smtp_from')} on the service"
            )
        if settings.smtp_user and settings.smtp_security == "none":
            raise HoldpaceError(
                f"{variable('smtp_security')} is none, and a password is never sent in the clear"
            )
        return settings


def send_mail(address: str, message: Message) -> None:
    settings = SmtpSettings.require()
    try:
        trust = ssl.create_default_context(cafile=settings.smtp_ca_file)
        with closing(_connect(settings, trust)) as server:
            if settings.smtp_security == "starttls":
                server.starttls(context=trust)
            if settings.smtp_user:
                server.login(settings.smtp_user, settings.smtp_password.get_secret_value())
            server.send_message(_compose(settings.smtp_from, address, message), settings.smtp_from, [address])
            # The message is accepted: a failed QUIT must not have it sent again.
            with suppress(OSError):
                server.quit()
    except UnicodeError:
        raise HoldpaceError("cannot send e-mail: the host, user and password must be valid ASCII") from None
    except OSError as error:
        raise HoldpaceError(f"cannot send e-mail: {one_line(str(error))}") from None


def _connect(settings: SmtpSettings, trust: ssl.SSLContext) -> smtplib.SMTP:
    host, port = settings.smtp_host, settings.smtp_port or _PORTS[settings.smtp_security]
    if settings.smtp_security == "tls":
        return smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=trust)
    return smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)


def _compose(sender: str, address: str, message: Message) -> EmailMessage:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Date"] = sender, address, formatdate(usegmt=True)
    # A header decodes `=?...?=`, which can hold a line break.
    mail["Subject"] = f"{message.headline}: {message.title}".replace("=?", "= ?")
    mail["Message-ID"] = f"<{lookup_key(message.identity, address).hex()}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(f"{message.title}\n\n{message.body}\n\n{message.url}\n", cte="quoted-printable")
    return mail
