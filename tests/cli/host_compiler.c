/* Under Wine, stands for the c++.exe that Debian does not have: it runs this machine's MinGW on the
 * same files. */

#include <stdlib.h>
#include <string.h>
#include <windows.h>

static char* for_unix(const wchar_t* argument) {
    char* word = malloc(32768);
    WideCharToMultiByte(CP_UTF8, 0, argument, -1, word, 32768, NULL, NULL);
    char* drive = strstr(word, "Z:");
    if (drive != NULL) {
        memmove(drive, drive + 2, strlen(drive + 2) + 1);
    }
    for (char* at = word; (at = strchr(at, '\\')) != NULL;) {
        *at = '/';
    }
    return word;
}

int wmain(int count, wchar_t** arguments) {
    char** words = calloc(count + 1, sizeof *words);
    words[0] = "/usr/bin/x86_64-w64-mingw32-g++-posix";
    for (int i = 1; i < count; ++i) {
        words[i] = for_unix(arguments[i]);
    }
    int (*spawn)(char**, int) =
        (void*)GetProcAddress(GetModuleHandleA("ntdll.dll"), "__wine_unix_spawnvp");
    return spawn(words, 1);
}
