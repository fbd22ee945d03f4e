#!/usr/bin/env bash
# Runs a real single-node Kubernetes cluster until its input ends or it is signalled, then removes
# every trace of it. Needs root, and Debian's containerd, containernetworking-plugins and iproute2.
#
#   scripts/cluster.sh FOLDER [IMAGE...]
#
# Each IMAGE is copied in from the Docker engine. The cluster has its own containerd, network,
# mounts and process ids, and no route out. Its API server is reached on this machine's loopback,
# through FOLDER/kubeconfig, once "ready" is printed.
set -euo pipefail

version=1.34.3
tools=${KINITRO_CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kinitro/kubernetes-$version}
node=10.213.0.1
pause=kinitro.invalid/pause:1
export PATH="$tools/bin:$PATH:/usr/sbin:/sbin"

# Joins a listening address to another. Each is a path, or a port on the loopback.
join() {
    python3 -c '
import asyncio, sys
def address(text): return (text,) if "/" in text else ("127.0.0.1", int(text))
near, far = map(address, sys.argv[1:])
async def pump(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
async def carry(reader, writer):
    connect = asyncio.open_connection if far[1:] else asyncio.open_unix_connection
    theirs = await connect(*far)
    await asyncio.gather(pump(reader, theirs[1]), pump(theirs[0], writer), return_exceptions=True)
async def main():
    serve = asyncio.start_server if near[1:] else asyncio.start_unix_server
    await (await serve(carry, *near)).serve_forever()
asyncio.run(main())' "$@"
}

wait_for() {
    for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
    echo "gave up waiting for: $*; see $folder/*.log" >&2
    exit 1
}

write_settings() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kinitro-cluster \
        -addext "subjectAltName=IP:127.0.0.1,IP:$node" -keyout server.key -out server.crt 2>/dev/null
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    for pair in "kubeconfig $port" "inner.kubeconfig 6443"; do
        read -r file at <<<"$pair"
        cat >"$file" <<EOF
{"apiVersion": "v1", "kind": "Config", "current-context": "here",
 "clusters": [{"name": "here", "cluster":
   {"server": "https://127.0.0.1:$at", "certificate-authority": "$folder/server.crt"}}],
 "users": [{"name": "admin", "user": {"token": "$token"}}],
 "contexts": [{"name": "here", "context": {"cluster": "here", "user": "admin"}}]}
EOF
    done
    mkdir cni
    cat >cni/pods.conflist <<EOF
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods",
  "ipam": {"type": "host-local", "subnet": "${node%.*}.0/24", "dataDir": "$folder/addresses"}}]}
EOF
    cat >containerd.toml <<EOF
version = 2
root = "$folder/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$folder/cni"}
EOF
    cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupRoot: /$cgroup
enforceNodeAllocatable: []
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
podLogsDir: $folder/pod-logs
volumePluginDir: $folder/volume-plugins
EOF
}

isolate() {
    mount -t tmpfs tmpfs /run # Hides the sockets of Docker and of its containerd.
    for path in /var/lib /var/log; do mount -t tmpfs tmpfs $path; done
    # The kubelet would set these for the whole machine. It is shown copies that are set already.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"$(basename "${setting%=*}")"
        mount --bind "$(basename "${setting%=*}")" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
    hostname node
    ip link set lo up
    ip link add pods type bridge
    ip address add "$node/24" dev pods
    ip link set pods up
}

inside() {
    isolate
    export KUBECONFIG=$folder/inner.kubeconfig
    etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 \
        >etcd.log 2>&1 &
    containerd --config containerd.toml >containerd.log 2>&1 &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node \
        --tls-cert-file server.crt --tls-private-key-file server.key --token-auth-file tokens.csv \
        --authorization-mode RBAC --service-cluster-ip-range 10.214.0.0/24 \
        --service-account-issuer kinitro --service-account-key-file server.crt \
        --service-account-signing-key-file server.key \
        --kubelet-preferred-address-types InternalIP >apiserver.log 2>&1 &
    join "$folder/api.socket" 6443 2>/dev/null &
    wait_for ctr version
    ctr --namespace k8s.io images import images.tar >/dev/null
    wait_for kubectl get --raw /readyz
    controllers=job,statefulset,garbagecollector,ttl-after-finished,serviceaccount,namespace
    kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
        --controllers $controllers,nodelifecycle,root-ca-cert-publisher,resourcequota \
        --root-ca-file server.crt >controllers.log 2>&1 &
    kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
        >scheduler.log 2>&1 &
    kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --root-dir "$folder/kubelet" \
        --cert-dir "$folder/kubelet" --node-ip $node >kubelet.log 2>&1 &
    wait_for kubectl wait --for condition=Ready node/node
    wait_for kubectl get serviceaccount default
    touch ready
    wait -n
}

remove() {
    # The end of a process namespace's first process ends all the others, and their mounts.
    {
        for job in $(jobs -p); do kill -KILL $(ps -o pid= --ppid "$job") "$job" || true; done
        wait
    } 2>/dev/null
    for _ in $(seq 50); do
        find /sys/fs/cgroup/{,*/}"$cgroup" -depth -type d -delete 2>/dev/null || true
        compgen -G "/sys/fs/cgroup/*/$cgroup" >/dev/null || break
        sleep 0.2
    done
    rm -rf --one-file-system containerd kubelet images.tar
}

if [[ ${1:-} == --inside ]]; then
    inside
    exit
fi

folder=$(realpath -m "${1:?usage: $0 FOLDER [IMAGE...]}")
script=$(realpath "$0")
cgroup=kinitro-cluster-$$
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export folder cgroup
[[ -x $tools/bin/kubelet ]] || micromamba create -y -q -p "$tools" -c conda-forge etcd \
    kubernetes-{server,node,client}=$version >&2
mkdir -m 700 "$folder"
cd "$folder"
trap remove EXIT
write_settings
ln -s "$tools/bin/kubectl" kubectl

# A pod's first container only waits.
echo 'int pause(void); int main(void) { for (;;) pause(); }' | cc -static -xc - -o pause
tar -c pause | docker import --change 'ENTRYPOINT ["/pause"]' - $pause >/dev/null
docker save -o images.tar $pause "${@:2}"
docker rmi $pause >/dev/null

if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir "/sys/fs/cgroup/$cgroup"
else
    for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$cgroup"; done
    for file in cpuset.cpus cpuset.mems; do
        cat /sys/fs/cgroup/cpuset/$file >"/sys/fs/cgroup/cpuset/$cgroup/$file"
    done
fi
unshare --net --mount --uts --pid --fork --mount-proc --kill-child \
    bash "$script" --inside </dev/null >&2 &
cluster=$!
join "$port" "$folder/api.socket" </dev/null 2>/dev/null &
until [[ -f ready ]]; do
    kill -0 $cluster 2>/dev/null || { echo "the cluster did not start; see $folder/*.log" >&2; exit 1; }
    sleep 0.5
done
echo ready
while read -r _; do :; done
