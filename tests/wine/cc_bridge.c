/* A C compiler for Windows programs under Wine: it has the Linux command in LINUX_CC do the work.
 * ziglang's own zig.exe cannot serve there, as Wine lacks the file locks that it uses. */
#include <direct.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static char *utf8(const wchar_t *wide, int length)
{
    char *text = calloc(4 * length + 1, 1);
    WideCharToMultiByte(CP_UTF8, 0, wide, length, text, 4 * length, NULL, NULL);
    return text;
}

/* A word may end in a path that starts with its drive, as in -IC:\include. */
static char *for_linux(const wchar_t *word)
{
    char *(*unix_name)(const wchar_t *) =
        (void *)GetProcAddress(GetModuleHandleA("kernel32"), "wine_get_unix_file_name");
    const wchar_t *colon = wcsstr(word, L":\\");
    if (!colon) return utf8(word, wcslen(word));
    const char *head = utf8(word, colon - 1 - word), *path = unix_name(colon - 1);
    return strcat(strcpy(malloc(strlen(head) + strlen(path) + 1), head), path);
}

int wmain(int count, wchar_t **arguments)
{
    LONG (WINAPI *spawn)(char **, int wait) =
        (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    char **words = calloc(count + 6, sizeof *words), **next = words;
    *next++ = "/bin/sh", *next++ = "-c", *next++ = "cd \"$2\" && cc=$1 && shift 2 && $cc \"$@\"";
    *next++ = "sh", *next++ = getenv("LINUX_CC"), *next++ = for_linux(_wgetcwd(NULL, 0));
    for (int i = 1; i < count; i++) *next++ = for_linux(arguments[i]);
    return spawn(words, TRUE);
}
