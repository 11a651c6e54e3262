/* What host.c asks of the operating system, on Windows and under Wine. Paths come as UTF-8. */
#include <io.h>

enum { LONGEST_PATH = 1 << 15, HEARTBEAT_MILLISECONDS = 500 };

/* The result lasts until the next call. */
static const wchar_t *widened(const char *text)
{
    static wchar_t wide[LONGEST_PATH];
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, LONGEST_PATH) ? wide : L"";
}

/* Windows does not say which DLL is missing, so try each one that the library imports. */
static const char *missing_import(const wchar_t *path)
{
    const char *base = (const char *)LoadLibraryExW(path, NULL, DONT_RESOLVE_DLL_REFERENCES);
    if (!base) return NULL;
    const IMAGE_NT_HEADERS *headers = (const void *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *each = (const void *)(base + table); table && each->Name; each++)
        if (!LoadLibraryA(base + each->Name)) return base + each->Name;
    return NULL;
}

static const char *load_fault(const wchar_t *path, DWORD code)
{
    static char text[512];
    const char *missing = code == ERROR_MOD_NOT_FOUND ? missing_import(path) : NULL;
    if (missing) snprintf(text, sizeof text, "it needs %s, which is missing or does not load", missing);
    else if (code == ERROR_BAD_EXE_FORMAT) return "it is damaged, or no 64-bit Windows library";
    else snprintf(text, sizeof text, "Windows error %lu", code);
    return text;
}

/* The libraries that it loads, now or later, are looked for in its folder too. */
static void *open_library(const char *path, const char *folder, const char **fault)
{
    static wchar_t before[LONGEST_PATH];
    SetDllDirectoryW(widened(folder));
    const bool has_moved = GetCurrentDirectoryW(LONGEST_PATH, before) && SetCurrentDirectoryW(widened(folder));
    const wchar_t *wide = widened(path);
    void *library = LoadLibraryW(wide);
    *fault = library ? NULL : load_fault(wide, GetLastError());
    if (has_moved) SetCurrentDirectoryW(before);
    return library;
}

static Function exported(void *library, const char *symbol)
{
    return (Function)GetProcAddress(library, symbol);
}

/* An FMU that hangs would otherwise outlive its master. Only a write shows that a pipe's other end
 * has closed, and a master that is woken for nothing goes back to sleep. */
static DWORD WINAPI follow_master(void *unused)
{
    (void)unused;
    while (write_byte(channel.pipe_out)) Sleep(HEARTBEAT_MILLISECONDS);
    return TerminateProcess(GetCurrentProcess(), 1);
}

/* End at once, with no dialog or debugger. Wine passes on only the last byte of an exit status. */
static LONG WINAPI on_crash(EXCEPTION_POINTERS *crash)
{
    channel.shared->exception = crash->ExceptionRecord->ExceptionCode;
    return TerminateProcess(GetCurrentProcess(), channel.shared->exception);
}

static Word private_copy(DWORD stream)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    DuplicateHandle(self, GetStdHandle(stream), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
    return (Word)copy;
}

/* Standard input and output are the pipes. What the FMU prints goes to standard error. */
static bool open_channel(const char *path)
{
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file = CreateFileW(widened(path), GENERIC_READ | GENERIC_WRITE, sharing, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return false;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, 0, NULL);
    channel = (Channel){.shared = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, 0),
                        .size = GetFileSize(file, NULL), .side = HOST,
                        .pipe_in = private_copy(STD_INPUT_HANDLE),
                        .pipe_out = private_copy(STD_OUTPUT_HANDLE)};
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    SetUnhandledExceptionFilter(on_crash);
    /* The FMU may bring a C runtime of its own, which takes its streams from the process. */
    return channel.shared && freopen("NUL", "r", stdin) && _dup2(2, 1) >= 0
           && SetStdHandle(STD_INPUT_HANDLE, (HANDLE)_get_osfhandle(0))
           && SetStdHandle(STD_OUTPUT_HANDLE, (HANDLE)_get_osfhandle(1))
           && CreateThread(NULL, 0, follow_master, NULL, 0, NULL);
}
