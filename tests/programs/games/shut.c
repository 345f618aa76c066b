// Moves into a container of its own, forbids anyone to look in, and runs a library that is only there.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "../sampling/common.h"

#define CHECK(condition) if (!(condition)) perror(#condition), exit(1)

KEEP void outside(void) { BURN(100); }

int main(void) {
    int uid = getuid(), gid = getgid();
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    CHECK(dprintf(open("/proc/self/setgroups", O_WRONLY), "deny") > 0);
    CHECK(dprintf(open("/proc/self/uid_map", O_WRONLY), "0 %d 1", uid) > 0);
    CHECK(dprintf(open("/proc/self/gid_map", O_WRONLY), "0 %d 1", gid) > 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    CHECK(mount("none", "private", "tmpfs", 0, NULL) == 0);
    int copy = creat("private/plugin.so", 0755);
    CHECK(sendfile(copy, open("plugin.so", O_RDONLY), NULL, 1 << 24) > 0 && close(copy) == 0);
    void *plugin = dlopen("private/plugin.so", RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "run"))();
    outside();
    puts("ready");
    fflush(stdout);
    getchar();
}
