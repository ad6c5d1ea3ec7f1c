"""A real single-node Apache Kafka on loopback. `make broker` runs this module."""

import base64
import json
import signal
import subprocess
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from pathlib import Path

import click
from kafka import KafkaAdminClient, KafkaProducer

from tests.support.maven import class_path
from tests.support.ports import HOST, free_port, is_free
from tests.support.process import Server, program

USER = "monitor"
PASSWORD = "test-password"

_POM = Path(__file__).with_name("kafka.pom.xml")
_QUICK_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
_SECURE_PROTOCOLS = ("SSL", "SASL_PLAINTEXT", "SASL_SSL")
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "log.retention.ms": -1,  # records may carry the times of old data
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "num.network.threads": 1,
    "num.io.threads": 2,
}


def self_sign(key, certificate):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30"
    identity = ["-subj", "/CN=localhost", "-addext", f"subjectAltName=IP:{HOST},DNS:localhost"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *identity, *files], check=True, capture_output=True)


class Kafka(Server):
    """`address` is the plain listener; `properties` are laid over the broker's configuration.

    With `secure`, `addresses` also has the protocols SSL (which demands a client certificate),
    SASL_PLAINTEXT and SASL_SSL (PLAIN and both SCRAMs, as USER with PASSWORD; OAUTHBEARER, with
    unsigned tokens). The PEM files
    `certificate` and `key` serve as authority, server identity and client identity.
    """

    def __init__(self, directory, port=None, secure=False, properties=None, jvm=_QUICK_JVM):
        super().__init__(directory)
        self.address = f"{HOST}:{port or free_port()}"
        self.addresses = {"PLAINTEXT": self.address}
        self.addresses |= {protocol: f"{HOST}:{free_port()}" for protocol in _SECURE_PROTOCOLS if secure}
        self.certificate = self.directory / "certificate.pem"
        self.key = self.directory / "key.pem"
        self._controller = f"{HOST}:{free_port()}"
        self.cluster = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
        self._secure = secure
        self._jvm = jvm
        self.properties = self._configuration() | (self._security() if secure else {}) | (properties or {})

    def command(self):
        file = self.directory / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        java = [program("java"), *self._jvm, "-cp", class_path(_POM)]
        if not (self.directory / "data" / "meta.properties").exists():
            users = [f"--add-scram={m}=[name={USER},password={PASSWORD}]" for m in _SCRAM if self._secure]
            done = subprocess.run(
                [*java, "kafka.tools.StorageTool", "format", "-t", self.cluster, "-c", file, *users],
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise ChildProcessError(f"cannot format Kafka's storage:\n{done.stdout}{done.stderr}")
        return [*java, "kafka.Kafka", file]

    def ready(self):
        return "Kafka Server started" in self.log()

    def admin(self):
        """For a `with` statement."""
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def create_topic(self, name=None, partitions=1, configs=None):
        """Returns the topic's name, which is a fresh one unless given."""
        name = name or f"metrics-{uuid.uuid4().hex[:12]}"
        layout = {"num_partitions": partitions, "replication_factor": -1, "configs": configs or {}}
        with self.admin() as admin:
            admin.create_topics({name: layout}, wait_for_metadata=True)
        return name

    def produce(self, topic, messages, key=None, partition=None, **options):
        """Send messages (bytes, or anything that JSON can hold) and wait until all are stored.

        `partition` may be a list, with one for each message.
        `options` go to the producer, such as `compression_type="zstd"`.
        """
        options = {"bootstrap_servers": self.address, "linger_ms": 20, "batch_size": 1 << 18} | options
        with closing(KafkaProducer(**options)) as producer:
            payloads = (m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages)
            places = partition if isinstance(partition, list) else repeat(partition)
            sent = [
                producer.send(topic, p, key, partition=at) for p, at in zip(payloads, places, strict=False)
            ]
            producer.flush()
            for future in sent:
                future.get()

    def _configuration(self):
        listeners = self.addresses | {"CONTROLLER": self._controller}
        protocols = {name: name for name in self.addresses} | {"CONTROLLER": "PLAINTEXT"}
        return _SINGLE_NODE | {
            "controller.quorum.voters": f"1@{self._controller}",
            "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.directory / "data",
        }

    def _security(self):
        self_sign(self.key, self.certificate)
        keystore = self.directory / "keystore.pem"
        keystore.write_bytes(self.key.read_bytes() + self.certificate.read_bytes())
        package = "org.apache.kafka.common.security"
        logins = {"PLAIN": f'{package}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'}
        logins |= dict.fromkeys(_SCRAM, f"{package}.scram.ScramLoginModule required;")
        logins["OAUTHBEARER"] = (
            f'{package}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        )
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "ssl.client.auth": "required",
            "connections.max.reauth.ms": 3_600_000,  # or a session would outlive its token
            "sasl.enabled.mechanisms": ",".join(logins),
        } | {
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
            for listener in ("sasl_plaintext", "sasl_ssl")
            for mechanism, login in logins.items()
        }


@contextmanager
def cluster(directory):
    """Three running brokers that keep three copies of every topic, and go on when any one dies."""
    brokers = [Kafka(Path(directory, str(node))) for node in range(3)]
    voters = ",".join(f"{node}@{broker._controller}" for node, broker in enumerate(brokers))
    copies = ("default", "offsets.topic", "transaction.state.log")
    for node, broker in enumerate(brokers):
        broker.cluster = brokers[0].cluster
        broker.properties |= {f"{topics}.replication.factor": 3 for topics in copies} | {
            "node.id": node,
            "controller.quorum.voters": voters,
            "min.insync.replicas": 2,
            "transaction.state.log.min.isr": 2,
            "broker.session.timeout.ms": 3000,
        }
    with ExitStack() as stack:
        with ThreadPoolExecutor(len(brokers)) as threads:  # none is ready without a quorum
            for broker in brokers:
                stack.callback(broker.kill)
            list(threads.map(Kafka.start, brokers))
        yield brokers


@click.command()
@click.option("--port", default=9092, show_default=True)
@click.option("--data", type=click.Path(path_type=Path), help="Keep the data here, to restart on it.")
@click.option("--secure", is_flag=True, help="Add TLS and SASL listeners.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="A broker property.")
def main(port, data, secure, settings):
    """Run Apache Kafka in the foreground until interrupted."""
    if not is_free(port):
        raise click.ClickException(f"port {port} is in use")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    properties = dict(setting.partition("=")[::2] for setting in settings)
    with (
        tempfile.TemporaryDirectory(prefix="kafka-") as scratch,
        Kafka(data or scratch, port, secure, properties) as broker,
    ):
        for protocol, address in broker.addresses.items():
            click.echo(f"Kafka is ready on {address} ({protocol})")
        if secure:
            click.echo(f"SASL user {USER}, password {PASSWORD}")
        click.echo(f"Its files and log are in {broker.directory}. Ctrl-C stops it.")
        try:
            status = broker.process.wait()
        except KeyboardInterrupt:
            broker.stop()
        else:
            sys.exit(f"Kafka exited with status {status}:\n{broker.log()[-2000:]}")


if __name__ == "__main__":
    main()
