"""What can be checked of the image, the compose file and the manifests without running them."""

import contextlib
import re
import tomllib
import urllib.request

import click
import pytest
from prometheus_client import CollectorRegistry

from stream_tpp.cli import main
from stream_tpp.serve.http import Health, Server, parse_address
from tests import ROOT
from tests.deploy import DEPLOY, load

COMMANDS = next(each for each in vars(main).values() if isinstance(each, click.Group)).commands
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
SERVICES = load("compose.yaml")["services"]
WORKERS = {name: each for name, each in SERVICES.items() if name.startswith("worker")}
KUSTOMIZATION = load("kubernetes/kustomization.yaml")
TEMPLATE = load("kubernetes/deployment.yaml")["spec"]["template"]
(CONTAINER,) = TEMPLATE["spec"]["containers"]
LITERALS = dict(each.split("=", 1) for each in KUSTOMIZATION["configMapGenerator"][0]["literals"])


def parse(command, *arguments):
    return COMMANDS[command].make_context(command, list(arguments)).params


def port_of(arguments):
    host, port = parse_address(parse(*arguments)["http"])
    assert host == "0.0.0.0"  # a container's loopback is out of reach of probes and scrapes
    return port


def test_every_variable_is_a_setting():
    files = [*DEPLOY.rglob("*.yaml"), DEPLOY / "Dockerfile", ROOT / "docs/deployment.md"]
    used = {name for file in files for name in re.findall(r"STREAM_TPP_\w+", file.read_text())}
    assert used
    assert used <= {each.envvar for each in COMMANDS["run"].params}


def test_every_command_line_parses(monkeypatch):
    parse(*re.search(r"RUN stream-tpp ([^\\&\n]+)", DOCKERFILE)[1].split())
    parse("send", "trades.csv", *SERVICES["feed"]["command"])
    for name, value in LITERALS.items():
        monkeypatch.setenv(name, value)
    parse(*CONTAINER["args"])
    assert set(re.findall(r"\$\((\w+)\)", " ".join(CONTAINER["args"]))) <= set(LITERALS)


def test_the_image_is_built_from_files_that_reach_it():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / each).exists() for each in copied)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    constraints, extra = re.search(r'-c (\S+) "\.\[(\w+)\]"', DOCKERFILE).groups()
    assert {project["readme"], constraints} <= copied
    assert extra in project["optional-dependencies"]
    assert KUSTOMIZATION["images"][0]["newTag"] == project["version"]


def test_workers_are_not_root_and_can_write_only_where_kernels_go():
    user = int(re.findall(r"^USER (\d+)", DOCKERFILE.rpartition("\nFROM")[2], re.MULTILINE)[-1])
    assert TEMPLATE["spec"]["securityContext"]["runAsUser"] == user != 0
    writable = [re.search(r"XDG_CACHE_HOME=(/\w+)", DOCKERFILE)[1]]
    assert CONTAINER["securityContext"]["readOnlyRootFilesystem"]
    assert [each["mountPath"] for each in CONTAINER["volumeMounts"]] == writable
    for worker in WORKERS.values():
        assert worker["read_only"] and worker["tmpfs"] == writable and "user" not in worker


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_stays_on_loopback_and_finds_what_it_needs(name):
    service = SERVICES[name]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert all((DEPLOY / each.split(":")[0]).exists() for each in service.get("volumes", ()))
    assert set(service.get("depends_on", ())) <= set(SERVICES)
    if build := service.get("build"):
        assert (DEPLOY / build["context"] / build["dockerfile"]).is_file()
        servers, topic = re.search(r"kafka://(\S+)/(\w+)", " ".join(service["command"])).groups()
        assert f"//{servers}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        assert f"--topic {topic} " in SERVICES["topic"]["command"]


def test_scrapes_and_health_checks_go_to_the_workers_ports():
    (job,) = load("prometheus/prometheus.yml")["scrape_configs"]
    ports = {name: port_of(each["command"]) for name, each in WORKERS.items()}
    assert job["static_configs"][0]["targets"] == [f"{name}:{ports[name]}" for name in ports]
    for name, worker in WORKERS.items():
        assert f":{ports[name]}/readyz" in worker["healthcheck"]["test"][-1]


@pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe", "readinessProbe"])
def test_a_probe_is_answered_and_only_readiness_fails_in_a_rebalance(probe):
    request, health = CONTAINER[probe]["httpGet"], Health()
    ports = {each["name"]: each["containerPort"] for each in CONTAINER["ports"]}
    assert ports[request["port"]] == port_of(CONTAINER["args"])
    unready = pytest.raises(OSError, match="503")
    with contextlib.closing(Server("0", CollectorRegistry(), health)) as server:
        with unready if probe == "readinessProbe" else contextlib.nullcontext():
            urllib.request.urlopen(server.url + request["path"]).close()
        health.ready = True
        urllib.request.urlopen(server.url + request["path"]).close()


def test_the_manifests_are_listed_and_select_the_pods():
    files = {each.name for each in (DEPLOY / "kubernetes").iterdir()}
    assert files == {"kustomization.yaml", *KUSTOMIZATION["resources"]}
    for name in KUSTOMIZATION["resources"]:
        selector = load(f"kubernetes/{name}")["spec"]["selector"]
        assert selector.get("matchLabels", selector) == TEMPLATE["metadata"]["labels"]
    (port,) = load("kubernetes/service.yaml")["spec"]["ports"]
    assert port["targetPort"] == CONTAINER["ports"][0]["name"]
