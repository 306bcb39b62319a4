"""`make test` pulls the charts once, and goes on when it cannot."""

import io
import json
import os
import socket
import ssl
import tarfile
import threading

import pytest
import trustme
from werkzeug.serving import make_server

from eks_runners.charts import Chart
from eks_runners.errors import UserError
from eks_runners.sandbox import chart_folder, programs
from tests import pull_charts
from tests.live.rig.registry import Registry

pytestmark = pytest.mark.sandbox


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pull_charts, "folder", lambda: tmp_path / "charts")
    monkeypatch.delenv("EKS_RUNNERS_CHARTS", raising=False)
    for name in ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """A registry on loopback that has the chart `demo` 1.0.0. Gives its address."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    store = Registry(tmp_path / "registry")
    server = make_server("127.0.0.1", 0, store.application, threaded=True, ssl_context=context)
    metadata, packed = json.dumps({"apiVersion": "v2", "name": "demo", "version": "1.0.0"}), io.BytesIO()
    (tmp_path / "Chart.yaml").write_text(metadata)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(tmp_path / "Chart.yaml", "demo/Chart.yaml")
    config = store.store(metadata.encode(), "application/vnd.cncf.helm.config.v1+json")
    content = store.store(packed.getvalue(), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
    store.publish(f"127.0.0.1:{server.port}/charts/demo:1.0.0", config, [content])
    threading.Thread(target=server.serve_forever).start()
    yield f"oci://127.0.0.1:{server.port}/charts"
    server.shutdown()


def test_the_charts_are_pulled_once(registry, monkeypatch, capsys):
    monkeypatch.setattr(pull_charts, "WANTED", [Chart("demo", registry, "1.0.0")])
    pull_charts.main()
    assert "without the charts" not in capsys.readouterr().out
    assert os.listdir(pull_charts.pulled() / "demo/1.0.0") == ["Chart.yaml"]
    pull_charts.main()
    assert capsys.readouterr().out == ""


def test_some_of_the_charts_count_as_none(registry, monkeypatch, capsys):
    monkeypatch.setattr(pull_charts, "WANTED", [Chart("demo", registry, version) for version in ("1.0.0", "2.0.0")])
    pull_charts.main()
    assert "skip: could not pull demo 2.0.0" in capsys.readouterr().out
    assert pull_charts.pulled() is None


def test_a_registry_that_never_answers_is_given_up(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(
            pull_charts, "WANTED", [Chart("demo", f"oci://127.0.0.1:{silent.getsockname()[1]}", "1.0.0")]
        )
        monkeypatch.setattr(pull_charts, "PATIENCE_SECONDS", 1)
        pull_charts.main()
    assert "no answer in 1 s" in capsys.readouterr().out


def test_a_chart_that_is_there_is_kept_and_a_folder_that_cannot_be_written_is_named(registry, tmp_path):
    chart, helm = Chart("demo", registry, "1.0.0"), programs.install() / "helm"
    chart_folder.pull(tmp_path / "kept", [chart], helm)
    chart_folder.pull(tmp_path / "kept", [chart], tmp_path / "no-helm")
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="a folder that you can write"):
        chart_folder.pull(tmp_path / "file", [chart], helm)
