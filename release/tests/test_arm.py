"""The ARM binary under emulation. ARM_SYSTEM names a folder with Debian's kernel, busybox and static bash."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

# The emulator gives this address to the loopback of the machine that runs it.
HOST = "10.0.2.2"
MODULES = ["virtio_ring", "virtio", "virtio_mmio", "failover", "net_failover", "virtio_net"]
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/opt/bin:/bin
mkdir -p /proc /dev /etc /tmp /work
chmod 1777 /tmp /work
mount -t proc proc /proc
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
echo 'user:x:1000:1000::/work:/bin/sh' > /etc/passwd
echo '{host} host' > /etc/hosts
for module in {modules}; do insmod /$module.ko; done
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0

cd /work
export LOOPWRIGHT_DOWNLOAD=http://host:{release_port} OPENAI_BASE_URL=http://host:{model_port}/v1
export LOOPWRIGHT_MODEL=openai-chat:mock
wget -q -O - $LOOPWRIGHT_DOWNLOAD/install.sh | LOOPWRIGHT_PREFIX=/opt sh
for tier in namespaces landlock; do
    su user -c "export PATH=$PATH; mkdir $tier; cd $tier; loopwright doctor --offline; sh /main_job.sh sandboxed"
    echo 0 > /proc/sys/user/max_user_namespaces
done
poweroff -f
"""


def test_it_does_a_task_under_qemu_user(release, main_job, tmp_path):
    with tarfile.open(release / "loopwright-linux-arm64.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "bin").mkdir()
    # The oldest ARM processor of 64 bits. With no folder of libraries given, only a static binary starts.
    command = f'#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a53 {tmp_path}/loopwright-linux-arm64/loopwright "$@"\n'
    (tmp_path / "bin/loopwright").write_text(command)
    (tmp_path / "bin/loopwright").chmod(0o755)
    # qemu-user passes on neither Landlock nor seccomp.
    main_job(tmp_path / "bin", sandboxed=False)


def test_it_installs_and_keeps_its_sandbox_on_an_arm_kernel_with_no_libc(release, serve, model_port, tmp_path):
    system, root = Path(os.environ["ARM_SYSTEM"]), tmp_path / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(next(system.glob("**/bin/busybox")), root / "bin")
    shutil.copy(next(system.glob("**/bin/bash-static")), root / "bin/bash")
    shutil.copy(Path(__file__).with_name("main_job.sh"), root)
    for module in MODULES:
        shutil.copy(next(system.rglob(f"{module}.ko")), root)
    ports = {"release_port": serve(release), "model_port": model_port}
    (root / "init").write_text(INIT.format(host=HOST, modules=" ".join(MODULES), **ports))
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc -R 0:0 > ../image", shell=True, cwd=root, check=True)

    machine = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-m", "2G", "-nographic", "-no-reboot"]
    machine += ["-kernel", next(system.glob("boot/vmlinuz-*")), "-initrd", tmp_path / "image"]
    machine += ["-append", "quiet panic=-1", "-netdev", "user,id=net", "-device", "virtio-net-device,netdev=net"]
    console = subprocess.check_output(machine, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=600)

    assert console.count("\nThe main job is done.") == 2, console
    assert "namespaces, Landlock and seccomp" in console and "Landlock and seccomp, because" in console, console
    assert console.count("the guard masks secrets") == 2, console
    # So the changes were recorded as they happened, and not found by a scan.
    assert "uncertain" not in console, console
