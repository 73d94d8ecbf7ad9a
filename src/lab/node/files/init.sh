# The guest's first process. Its files are at /lab, and its output goes to the guest's log.
set -e
# A kernel panic would push the cause out of sight.
trap 'poweroff -f' EXIT
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox
mount -t proc proc /proc
mkdir /busybox
/bin/busybox --install -s /busybox
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mkdir -p /dev/pts /dev/shm /lab/var /var/lib /var/log
mount -t devpts devpts /dev/pts
mount -o bind /lab/var /var/lib
mount --make-rshared /

hostname localhost
echo 127.0.0.1 localhost > /etc/hosts
echo root:x:0:0::/:/busybox/sh > /etc/passwd
tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
touch /etc/resolv.conf
# See SYSGENID in driver.rs.
head -c 4 /dev/zero > /dev/sysgenid

modules=$(find /lib/modules -name '*.ko')
for name in virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci \
    failover net_failover virtio_net llc stp bridge veth overlay loop; do
    insmod "$(echo "$modules" | grep "/$name.ko")"
done

# Pods join QEMU's network, which is the range of Services, so they need no proxy.
brctl addbr br0
brctl addif br0 eth0
# A bridge would take the lowest address among its ports, and so change it as pods come and go.
ip link set br0 address "$(cat /sys/class/net/eth0/address)"
ip address add 10.0.0.15/24 dev br0
for link in lo eth0 br0; do ip link set $link up; done

# In the root cgroup the daemons would starve the pods.
echo +cpu +cpuset +io +memory +pids > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/system
echo 40 > /sys/fs/cgroup/system/cpu.weight
echo $$ > /sys/fs/cgroup/system/cgroup.procs

# Memory is cheaper here than collecting garbage or sending signals.
export GOGC=400 GODEBUG=asyncpreemptoff=1
containerd --config /lab/containerd.toml &
for name in busybox csi-modifier; do
    ctr --connect-timeout 5m --namespace k8s.io images import \
        --index-name docker.io/library/$name:latest /lab/$name.tar
done
# When this ends, so does the guest.
/lab/kubelet --config /lab/kubelet.yaml --kubeconfig /lab/kubeconfig --node-ip 10.0.0.15 \
    --housekeeping-interval 1m
