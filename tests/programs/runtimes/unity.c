// Does for one method what Unity's Mono for Windows does with UNITY_MIXED_CALLSTACK=1: it generates
// code, and names it in a file that is deleted on closing.

#include <stdio.h>
#include <string.h>
#include <windows.h>

int main(void) {
    // dec rcx; jnz back to it; ret
    static const unsigned char count_down[] = {0x48, 0xff, 0xc9, 0x75, 0xfb, 0xc3};
    char *code = VirtualAlloc(NULL, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READWRITE);
    memcpy(code, count_down, sizeof count_down);

    char folder[MAX_PATH], path[2 * MAX_PATH], text[256];
    GetTempPathA(sizeof folder, folder);
    sprintf(path, "%spmip_%lu_1_0.txt", folder, GetCurrentProcessId());
    HANDLE map = CreateFileA(path, GENERIC_WRITE, FILE_SHARE_DELETE | FILE_SHARE_READ, NULL, CREATE_ALWAYS,
                             FILE_FLAG_DELETE_ON_CLOSE, NULL);
    DWORD length = sprintf(text, "UnityMixedCallstacks:2.0\n%p;%p;[Assembly-CSharp.dll] Enemy:Think (int)\n", code,
                           code + sizeof count_down);
    if (!WriteFile(map, text, length, &length, NULL)) return 1;

    for (ULONGLONG end = GetTickCount64() + 3000; GetTickCount64() < end;) ((void (*)(long long))code)(1000000);
}
