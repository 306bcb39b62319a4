# A node's first process. It starts in the node's root folder, as the root of new namespaces.
set -eu
mount --rbind . .
cd "$PWD"
mount -t proc proc proc
mount -t sysfs sysfs sys

mount -t tmpfs -o mode=755 dev dev
for device in full null random tty urandom zero; do
  touch dev/$device
  mount --bind /dev/$device dev/$device
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd

if [ -z "$CGROUPS" ]; then
  mount -t cgroup2 cgroup sys/fs/cgroup
  mkdir sys/fs/cgroup/system
  for process in 0 1; do echo $process >sys/fs/cgroup/system/cgroup.procs; done
else
  mount -t tmpfs cgroup sys/fs/cgroup
  for controllers in $CGROUPS; do
    folder=sys/fs/cgroup/${controllers#name=}
    mkdir "$folder"
    case $controllers in name=*) controllers=none,$controllers ;; esac
    mount -t cgroup -o "$controllers" cgroup "$folder"
  done
fi

# A container may mount sysfs only while one mount of it has nothing hidden.
mount -t sysfs sysfs mnt
# The kubelet counts each processor once for each of these sockets, so pods of a real size fit on a small machine.
mount --bind sockets sys/devices/system/node

pivot_root . media
cd /
umount --lazy /media
mount --make-rshared /

ip link set lo up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
ip route add default via "$GATEWAY"
echo 1 >/proc/sys/net/ipv4/ip_forward
iptables -t raw -N security-group
iptables -t raw -A PREROUTING -s "$GATEWAY" -p tcp --syn -j security-group

containerd --config /etc/containerd.toml >/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
kube-proxy --kubeconfig /etc/kubeconfig --hostname-override "$NAME" --oom-score-adj 0 --conntrack-max-per-core 0 \
  --conntrack-tcp-timeout-close-wait 0 --conntrack-tcp-timeout-established 0 >/var/log/kube-proxy.log 2>&1 &
kubelet --config /etc/kubelet.json --kubeconfig /etc/kubeconfig --node-ip "$ADDRESS" --hostname-override "$NAME" \
  --node-labels "$LABELS" &
wait $!
