"""Slurm's real daemons, which run only inside a test's cluster.

They are those of Debian's packages, which `scripts/test launchers` unpacks in build/slurm.
"""

import os
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "build/slurm/usr"
PLUGINS = ROOT / "lib" / sysconfig.get_config_var("MULTIARCH") / "slurm-wlm"

CONF = """
ClusterName=test
SlurmctldHost=head
PluginDir={plugins}
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MessageTimeout=60
TmpFS={tmp}
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmdSpoolDir={home}/spool-%n
SlurmdPidFile={home}/slurmd-%n.pid
NodeName=node[0-{last}] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def start_slurm(test, nodes):
    """With its controller on the head. Returns once all nodes are idle."""
    home = test.home
    conf = home / "slurm.conf"
    conf.write_text(
        CONF.format(home=home, tmp=os.environ["TMPDIR"], plugins=PLUGINS, last=nodes - 1)
    )
    # This plug-in, unlike the default, leaves the machine's control groups alone until used.
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(conf)
    os.environ["PATH"] += f":{ROOT}/bin:{ROOT}/sbin"
    os.environ["LD_LIBRARY_PATH"] = str(PLUGINS)

    daemons = [test.start(None, ["slurmctld-wlm", "-D"])]
    for node in range(nodes):
        (home / f"spool-node{node}").mkdir()
        command = ["slurmd-wlm", "-D", "-d", f"{ROOT}/sbin/slurmstepd-wlm"]
        daemons.append(test.start(f"node{node}", command))

    def idle():
        command = ["sinfo", "--noheader", "--format=%T %D"]
        return subprocess.run(command, capture_output=True, text=True).stdout == f"idle {nodes}\n"

    test.wait_until("all nodes are idle", idle, daemons)
