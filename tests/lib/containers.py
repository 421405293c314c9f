"""Shell fragments that start real containers with crun, from a root directory on overlayfs."""
import json

from runners import quote


def make_container_config(command, cgroup, shared):
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "process": {"args": command, "cwd": "/", "env": ["PATH=/bin"], "user": {"uid": 1234, "gid": 1234}},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                   *({"destination": path, "type": "bind", "source": path, "options": ["rbind"]} for path in shared)],
        "linux": {"cgroupsPath": cgroup,
                  "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network", "cgroup")]},
    }


def prepare_container(script, shared=()):
    """Makes $work/image, with busybox, for the caller to add to. `run_container` then runs the script in it,
    in the cgroup $container_cgroup. The `shared` directories appear inside at the same paths.

    The mounts are made in a namespace of their own, where cgroup v2 also replaces any v1 hierarchy."""
    config = json.dumps(make_container_config(["/bin/sh", "/script"], "CGROUP", shared))
    return f"""
        mkdir -p $work/image/bin $work/image/tmp $work/layers $work/root
        chmod 1777 $work/image/tmp
        cp /bin/busybox $work/image/bin/busybox
        for tool in sh cp mv rm sleep seq; do ln -s busybox $work/image/bin/$tool; done
        printf %s {quote(script)} > $work/image/script
        run_container() {{
            printf %s {quote(config)} | sed "s|CGROUP|$container_cgroup|" > $work/config.json
            (cd $work && unshare -m sh -ec '
                mount --make-rprivate /
                mount --bind "$0" /sys/fs/cgroup
                mount -t tmpfs none layers
                mkdir layers/upper layers/work
                mount -t overlay -o lowerdir=image,upperdir=layers/upper,workdir=layers/work none root
                exec crun --root layers/state --cgroup-manager cgroupfs run --no-pivot test' $cgroups)
        }}
    """
