# Packs a tree that tools/packaging/build has staged. It passes `tree` and `farheap_version`.
%global __os_install_post %{nil}
%global _build_id_links none

Name: farheap
Version: %{farheap_version}
Release: 1
Summary: Far memory for unmodified programs
License: see /usr/share/doc/farheap/NOTICES
Requires(pre): /usr/sbin/groupadd
Suggests: libibverbs

%description
farheap lets a Linux program use a heap larger than the memory that it may
keep on its host. The rest lives in the spare RAM of other machines, reached
over RDMA, TCP or shared memory.

%install
cp -a %{tree}/. %{buildroot}

# Grants nothing: the group is empty, and the udev rule that names it is not in force.
%pre
groupadd --force --system userfaultfd

# A running node is not restarted, since it may hold the only copy of somebody's pages.
%post
ldconfig
if [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl disable --now farheap-node.service || true; fi

%postun
ldconfig

%files
%config(noreplace) /etc/default/farheap-node
%dir /etc/farheap
/usr/bin/farheap
/usr/include/farheap.h
/usr/lib/farheap
/usr/lib/libfarheap*
/usr/lib/pkgconfig/farheap.pc
/usr/lib/systemd/system/farheap-node.service
/usr/share/bash-completion/completions/farheap
/usr/share/doc/farheap
/usr/share/farheap
/usr/share/man/man*/farheap*
