"""A GitHub for the live tests: it registers runners for both controllers and gives them queued jobs."""

from tests.doctor.loopback import APP_ID, CLASSIC_TOKEN, INSTALLATION_ID, pem
from tests.live.github.server import GitHub

__all__ = ["APP_ID", "CLASSIC_TOKEN", "INSTALLATION_ID", "GitHub", "pem"]
