"""Reads the cluster that peers.rs sets up through yarn-api-client. Takes the address of `yarnq ui`."""

import sys

from yarn_api_client import ResourceManager

manager = ResourceManager([sys.argv[1]])
assert manager.cluster_information().data["clusterInfo"]["state"] == "STARTED"

metrics = manager.cluster_metrics().data["clusterMetrics"]
assert (metrics["activeNodes"], metrics["totalVirtualCores"], metrics["containersAllocated"]) == (5, 384, 16), metrics

queue = manager.cluster_scheduler_queue("adhoc")
assert (queue["capacity"], queue["numContainers"]) == (25, 7), queue

nodes = manager.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]
assert manager.cluster_node(nodes[0]["id"]).data["node"]["id"] == nodes[0]["id"] and len(nodes) == 5


def apps(**filters):
    return manager.cluster_applications(**filters).data["apps"]["app"]


assert [app["name"] for app in apps(user="bob")] == ["report", "notebook"]
(waiting,) = apps(states=["ACCEPTED"], queue="training")
assert manager.cluster_application(waiting["id"]).data["app"]["name"] == "llm"
assert len(apps(limit=2)) == 2
