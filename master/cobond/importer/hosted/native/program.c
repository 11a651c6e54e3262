/* The host as a Windows program, for Wine. Its argument is the file to map. */
#include "host.c"

int wmain(int count, wchar_t **arguments)
{
    static char path[3 * LONGEST_PATH];
    if (count < 2) return 0; /* Only a test of whether Wine runs it. */
    WideCharToMultiByte(CP_UTF8, 0, arguments[1], -1, path, sizeof path, NULL, NULL);
    return host_main(path);
}
