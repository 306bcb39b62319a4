"""`eks-runners cost`, with the package's prices and with a stand-in for AWS's Price List API."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters

from eks_runners.cli import main
from eks_runners.cost import listed_prices, prices
from eks_runners.cost.price_api import ITEMS
from tests.graphs import APP, BUILD

ROOT = Path(__file__).parents[2]
LINUX = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "tenancy": "Shared",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
NAT, GP3 = {"productFamily": "NAT Gateway"}, {"volumeApiName": "gp3"}
PRODUCTS = [
    ("AmazonEKS", "AmazonEKS-Hours:perCluster", [0.2], {"operation": "CreateOperation"}),
    ("AmazonEKS", "AmazonEKS-Local-Outposts-Hours:perCluster", [9], {"operation": "CreateOperation"}),
    ("AmazonEC2", "NatGateway-Hours", [0.06], NAT),
    ("AmazonEC2", "RegionalNatGateway-Hours", [9], NAT),
    ("AmazonEC2", "NatGateway-Bytes", [0.07], NAT),
    ("AmazonVPC", "PublicIPv4:InUseAddress", [0.01], {}),
    ("AmazonVPC", "PublicIPv4:IdleAddress", [9], {}),
    ("AmazonEC2", "EBS:VolumeUsage.gp3", [0.1], GP3),
    ("AmazonS3", "TimedStorage-ByteHrs", [0.03, 0.02], {"volumeType": "Standard"}),
    ("AmazonCloudWatch", "CW:MetricMonitorUsage", [0.4, 0.1], {"productFamily": "Metric"}),
    ("AmazonCloudWatch", "CW:HighResAlarmMonitorUsage", [9], {"productFamily": "Alarm"}),
    ("AmazonCloudWatch", "DashboardsUsageHour", [4], {"productFamily": "Dashboard", "regionCode": ""}),
    ("AmazonEC2", "BoxUsage:t4g.medium", [0.04], LINUX | {"instanceType": "t4g.medium"}),
    ("AmazonEC2", "BoxUsage:m5.large", [0], LINUX | {"instanceType": "m5.large"}),
    ("AmazonEC2", "BoxUsage:m7i.large", [0.12], LINUX | {"instanceType": "m7i.large"}),
    ("AmazonEC2", "BoxUsage:m7i.large", [9], LINUX | {"instanceType": "m7i.large", "operatingSystem": "Windows"}),
    ("AmazonEC2", "BoxUsage:m7i.large", [9], LINUX | {"instanceType": "m7i.large", "preInstalledSw": "SQL Web"}),
    ("AmazonEC2", "BoxUsage:m7i.large", [9], LINUX | {"instanceType": "m7i.large", "regionCode": "eu-west-2"}),
]
"""Made-up prices under AWS's usage types. Those of 9 are near misses."""


def product(service, usage, tiers, attributes):
    """In the shape of the AWS CLI's example for `pricing get-products`."""
    attributes = {"regionCode": "eu-west-1", "usagetype": f"EU-{usage}", "servicecode": service} | attributes
    family = {"productFamily": attributes.pop("productFamily")} if "productFamily" in attributes else {}
    dimensions = {
        f"SKU.TERM.{n}": {"beginRange": str(n * 51200), "pricePerUnit": {"USD": f"{rate:.10f}"}}
        for n, rate in enumerate(tiers)
    }
    reserved = {"SKU.LONG": {"priceDimensions": {"SKU.LONG.0": {"beginRange": "0", "pricePerUnit": {"USD": "9"}}}}}
    return {
        "product": {"attributes": attributes, "sku": "SKU"} | family,
        "serviceCode": service,
        "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": dimensions}}, "Reserved": reserved},
        "publicationDate": "2026-12-01T00:57:01Z",
    }


class PriceList(BaseHTTPRequestHandler):
    """`GetProducts`, one product a page. Requests are checked against botocore's model."""

    def do_POST(self):
        assert self.headers["X-Amz-Target"] == "AWSPriceListService.GetProducts"
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        validate_parameters(asked, self.server.operation.input_shape)
        found = [
            json.dumps(each)
            for each in (product(*row) for row in PRODUCTS if row[0] == asked["ServiceCode"])
            if all(
                (each["product"] | each["product"]["attributes"]).get(f["Field"]) == f["Value"]
                for f in asked["Filters"]
            )
        ]
        page = int(asked.get("NextToken", 0))
        answer = {"FormatVersion": "aws_v1", "PriceList": found[page : page + 1]}
        answer |= {"NextToken": str(page + 1)} if found[page + 1 :] else {}
        is_denied = "Credential=denied/" in self.headers["Authorization"]
        self.send_response(400 if is_denied else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"__type": "AccessDeniedException"} if is_denied else answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def price_api(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), PriceList) as server:
        server.operation = botocore.session.get_session().get_service_model("pricing").operation_model("GetProducts")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "allowed")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        yield
        server.shutdown()


@pytest.fixture
def cost(tmp_path, capsys):
    def run(*words, region="us-east-1", cluster=None, **pools):
        pools = {name: BUILD | pool for name, pool in (pools or {"build": {}}).items()}
        path = tmp_path / "Pulumi.dev.yaml"
        config = {"aws:region": region, "eks-runners:github": APP, "eks-runners:pools": pools}
        config["eks-runners:cluster"] = cluster or {}
        path.write_text(yaml.safe_dump({"config": config}))
        status = main(["cost", str(path), *words])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words and not status else " ".join(out.split()), err

    return run


def test_the_json_has_the_idle_sum_each_label_and_the_month(cost):
    words = "--minutes", "DEV-build=1000", "--minutes", "dev-test=3000", "--job-minutes", "6.5", "--spot-discount", "75"
    status, result, err = cost("--json", *words, build={}, test={"capacity": "spot"})
    on_demand, spot = (2 * (hourly + 112 * 0.08 / 730) / 60 for hourly in (0.086, 0.086 / 4))
    assert (status, err, result["idleMonthly"], result["missing"]) == (0, "", 135.63, [])
    minutes = {label: price["perMinute"] for label, price in result["labels"].items()}
    assert minutes == pytest.approx({"dev-build": on_demand, "dev-test": spot}, abs=1e-7)
    assert result["month"]["total"] == round(135.63 + 1000 * on_demand + 3000 * spot, 2)
    assert result["month"]["hosted"] == 24
    assert any("75% below" in text for text in result["assumptions"])


@pytest.mark.parametrize(
    ("minutes", "verdict"),
    [("10000", "Hosted runners are cheaper by $102.66."), ("100000", "The stack is cheaper by $194.12.")],
)
def test_it_says_which_is_cheaper_and_where_its_prices_come_from(cost, minutes, verdict):
    status, out, _ = cost("--minutes", minutes, build={}, off={"paused": True})
    assert status == 0
    assert f"{verdict} The break-even is at 41,132 minutes." in out
    assert f"of {listed_prices('us-east-1').date}. Source: AWS's" in out


def test_it_says_when_a_minute_is_cheaper_on_hosted_runners(cost):
    _, out, _ = cost("--minutes", "500000", build={"instanceTypes": ["m6i.4xlarge"]})
    assert "A minute is cheaper on hosted runners than on dev-build." in out
    assert "does not break even" in out
    assert "dev-build has room for only 438,000 minutes" in out


def test_a_region_without_prices_gets_no_numbers(cost):
    status, result, err = cost("--json", "--minutes", "100", region="cn-north-1")
    assert (status, result["idleMonthly"], result["labels"]["dev-build"]["perMinute"]) == (0, None, None)
    assert result["month"]["total"] is None
    assert "no prices for cn-north-1" in err


@pytest.mark.parametrize("words", [("--minutes", "web=5"), ("--minutes", "5", "--minutes", "dev-build=5")])
def test_minutes_for_no_label_are_a_wrong_call(cost, words):
    status, out, err = cost(*words)
    assert (status, out) == (2, "")
    assert "--minutes" in err


@pytest.mark.parametrize("word", ["--minutes=-1", "--minutes=nan", "--job-minutes=0", "--spot-discount=half"])
def test_a_number_out_of_range_is_refused(cost, word, capsys):
    with pytest.raises(SystemExit, match="2"):
        cost(word)
    assert "write a number from" in capsys.readouterr().err


def test_live_prices_replace_the_table(cost, price_api):
    status, result, _ = cost("--json", "--live-prices", region="eu-west-1")
    assert (status, result["prices"]) == (0, {"date": "2026-12-01", "source": "AWS's Price List API"})
    assert result["idleMonthly"] == round(730 * (0.2 + 0.06 + 0.01 + 0.04) + 20 * 0.1, 2)
    assert result["labels"]["dev-build"]["busyPerMinute"] == pytest.approx((0.12 + 11.2 / 730) / 60, abs=1e-7)


def test_live_prices_that_cannot_be_read_are_an_error_with_its_cure(cost, price_api, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "denied")
    status, out, err = cost("--live-prices")
    assert (status, out) == (1, "")
    assert "AccessDeniedException" in err
    assert "leave out --live-prices" in err
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no AWS credentials" in cost("--live-prices")[2]


def test_the_tool_writes_a_table_that_the_package_reads(price_api, tmp_path, monkeypatch):
    tool = runpy.run_path(str(ROOT / "tools/prices.py"))
    monkeypatch.setattr(prices, "TABLE", tmp_path / "prices.csv")
    prices.TABLE.write_text(tool["table"](tool["from_api"](["eu-west-1", "eu-west-2"])))
    ireland, london = map(listed_prices.__wrapped__, ("eu-west-1", "eu-west-2"))
    assert (ireland.date, london.rates) == ("2026-12-01", {"m7i.large": 9, "dashboard-month": 4})
    assert ireland.rates == {
        "eks-hour": 0.2,
        "nat-hour": 0.06,
        "nat-gb": 0.07,
        "ipv4-hour": 0.01,
        "gp3-gb-month": 0.1,
        "s3-gb-month": 0.03,
        "metric-month": 0.4,
        "dashboard-month": 4,
        "t4g.medium": 0.04,
        "m7i.large": 0.12,
    }


def test_every_region_in_the_table_can_price_the_default_stack():
    regions = prices.TABLE.read_text().splitlines()[1].split(",")[1:]
    assert len(regions) > 30
    assert [region for region in regions if {*ITEMS, "t4g.medium"} - listed_prices(region).rates.keys()] == []


@pytest.mark.parametrize(
    ("cluster", "pool", "words"),
    [
        ({"nodes": "managed"}, {}, "Managed nodes are in the idle bill"),
        ({}, {"min": 1}, "the total errs high"),
        (
            {"existing": {"name": "a", "karpenter": {"nodeClass": "default"}}},
            {"controller": "scale-set"},
            "disks of an existing cluster's nodes are not",
        ),
    ],
)
def test_what_the_sums_count_twice_or_not_at_all_is_said(cost, cluster, pool, words):
    assert words in cost("--minutes", "dev-build=1", cluster=cluster, build=pool)[1]


def test_china_has_no_live_prices(cost):
    status, _, err = cost("--live-prices", region="cn-north-1")
    assert (status, "no prices in US dollars for cn-north-1" in err) == (1, True)
