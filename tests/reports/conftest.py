import pytest
from report_pages import Page

import fleetnet as fn


@pytest.fixture
def report(tmp_path):
    def write(result, **details):
        fn.write_report(result, tmp_path / "report.html", **details)
        return Page(tmp_path / "report.html")

    return write
