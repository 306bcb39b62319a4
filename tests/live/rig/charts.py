"""Serves upstream's charts and CRDs at the addresses that a stack takes them from."""

import io
import json
import tarfile
from dataclasses import replace

import flask
import yaml

from eks_runners import charts


def publish(folder, registry):
    """Puts the OCI charts into `registry`. Returns the application that serves the other chart, and the CRDs."""
    files = {}
    for known in charts.ALL:
        index = []
        for source in (folder / known.name).iterdir():
            chart, metadata = replace(known, version=source.name), yaml.safe_load((source / "Chart.yaml").read_text())
            packed = io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                archive.add(source, chart.name)
            if chart.repository.startswith("oci://"):
                config = registry.store(json.dumps(metadata).encode(), "application/vnd.cncf.helm.config.v1+json")
                content = registry.store(packed.getvalue(), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
                name = f"{chart.repository.removeprefix('oci://')}/{chart.name}:{chart.version}"
                registry.publish(name, config, [content])
            else:
                files[url := f"{chart.repository}/{chart.name}-{chart.version}.tgz"] = packed.getvalue()
                index.append({**metadata, "urls": [url]})
                files[f"{chart.repository}/index.yaml"] = json.dumps(
                    {"apiVersion": "v1", "entries": {chart.name: index}}
                )
            for url in chart.crd_urls(chart.version).values():
                files[url] = (source / "crds" / url.rpartition("/")[2]).read_bytes()

    app = flask.Flask(__name__)

    @app.get("/<path:_>")
    def download(_):
        return files.get(flask.request.base_url) or flask.abort(404)

    return app
