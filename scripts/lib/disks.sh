# shellcheck shell=bash disable=SC2154
# Small real file systems for the tests of full disks and bad blocks.  Tests do
# not run as root, so they find them mounted, at the paths in PMBTREE_XFS,
# PMBTREE_EXT4 and PMBTREE_BTRFS.  The image of each is at its path plus ".img".

mounted=()

# mount_disk TYPE SIZE PACKAGE [OPTION OF MKFS]...
#
# Does nothing unless root can mount that type on a loop device.
mount_disk() {
	local type=$1 size=$2 package=$3 directory=$work/disks/$1
	shift 3

	((EUID == 0)) && losetup --find &>/dev/null || return 0
	install_packages "$package"
	mkdir -p "$directory"
	truncate --size "$size" "$directory.img"
	if "mkfs.$type" -q "$@" "$directory.img" >/dev/null && mount -o loop "$directory.img" "$directory"; then
		mounted+=("$directory")
		chown "$owner" "$directory" "$directory.img"
		export "PMBTREE_${type^^}=$directory"
	fi
}

# mount_disks TEST...: mount what these tests need.  The sizes are the least that XFS and Btrfs take.
mount_disks() {
	if [[ " $* " == *' 310_full_disk '* ]]; then
		mount_disk xfs 300M xfsprogs
		mount_disk ext4 64M e2fsprogs -b 4096
	fi
	if [[ " $* " == *' 305_bad_blocks '* ]]; then
		mount_disk btrfs 256M btrfs-progs --data single --metadata single
	fi
}

# A lazy unmount also frees a disk that a dying server still has open.
unmount_disks() {
	((${#mounted[@]} == 0)) || umount --lazy "${mounted[@]}"
}
