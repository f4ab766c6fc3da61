"""Starts a Hive metastore from pyspark's jars, and a Spark session that uses it.

Hive 2.3 listens on every interface, so both run in a network namespace whose only interface is loopback.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

PORT = 9083
METASTORE_URI = f"thrift://127.0.0.1:{PORT}"
STARTUP_TIMEOUT_SECONDS = 180
NAMESPACE_VARIABLE = "MAPJOIN_IN_NETWORK_NAMESPACE"

# The optimizing compiler costs more than it saves in a short run.
JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]


def enter_network_namespace() -> None:
    """Replaces this process with the same command in a new network namespace, unless it is in one."""
    if NAMESPACE_VARIABLE not in os.environ:
        user_flags = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", "--net", *user_flags, *sys.orig_argv]
        os.execvpe(command[0], command, {**os.environ, NAMESPACE_VARIABLE: "1"})
    links = subprocess.run(["ip", "-o", "link", "show", "up"], check=True, capture_output=True, text=True).stdout
    if any(line.split()[1] != "lo:" for line in links.splitlines()):
        sys.exit(f"expected a network namespace with only the loopback interface, got:\n{links}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def run_metastore(directory: Path) -> Iterator[None]:
    """Serves `METASTORE_URI`, with the database and the managed tables in `directory`."""
    properties = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{directory}/derby;create=true",
        "hive.metastore.warehouse.dir": f"file://{directory}/managed",
        "hive.async.log.enabled": "false",
        "hive.metastore.schema.verification": "false",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.connectionPoolingType": "NONE",
        "derby.system.durability": "test",
    }
    command = ["java", "-Xmx512m", *JVM_OPTIONS, "-cp", f"{Path(pyspark.__file__).parent}/jars/*"]
    command += [f"-D{key}={value}" for key, value in properties.items()]
    command += ["org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(PORT)]
    log_path = directory / "metastore.log"
    with log_path.open("w") as log, subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not is_listening():
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the metastore did not start:\n{log_path.read_text()[-4000:]}")
                time.sleep(0.5)
            yield
        finally:
            server.terminate()


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def start_spark(directory: Path) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(JVM_OPTIONS),
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        "spark.hadoop.hive.metastore.uris": METASTORE_URI,
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.ansi.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        # Spark would otherwise reuse its listing of a table that mapjoin has written since.
        "spark.sql.filesourceTableRelationCacheSize": "0",
        "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
        "spark.sql.warehouse.dir": str(directory / "managed"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).enableHiveSupport().getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark
