#!/bin/sh
# The guest's first process. It runs one script for each line of base64 on the serial port that the kernel's
# command line names, and responds with a line: the exit status, then standard output and standard error in base64.
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
insmod /overlay.ko
exec 3<>"${channel:?}"
stty raw -echo <&3
echo ready >&3
while read -r line <&3; do
    echo "$line" | base64 -d >/script
    sh /script >/output 2>/errors 3<&- </dev/null
    echo "$?:$(base64 -w 0 /output):$(base64 -w 0 /errors)" >&3
done
