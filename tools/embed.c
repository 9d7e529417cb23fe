/* Build tool: writes a C file that holds other files' bytes.
 *
 *     embed OUTPUT SYMBOL FILE             defines SYMBOL as the file's text
 *     embed OUTPUT SYMBOL --named FILE...  as "name\0text\0" for each, the name without its suffix
 *
 * SYMBOL_size is the length; a NUL follows. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static size_t written;

static void put(FILE *out, int byte)
{
    fprintf(out, "'\\x%02x',%s", (unsigned char)byte, ++written % 12 ? "" : "\n");
}

static void put_name(FILE *out, const char *path)
{
    const char *slash = strrchr(path, '/');
    for (const char *at = slash ? slash + 1 : path; *at && *at != '.'; at++)
        put(out, *at);
    put(out, 0);
}

static int put_file(FILE *out, const char *path)
{
    FILE *in = fopen(path, "rb");
    if (!in)
        return -1;
    for (int byte; (byte = getc(in)) != EOF;)
        put(out, byte);
    return ferror(in) | fclose(in);
}

int main(int argc, char **argv)
{
    bool named = argc > 3 && strcmp(argv[3], "--named") == 0;
    FILE *out = named || argc == 4 ? fopen(argv[1], "w") : NULL;
    if (!out) {
        fputs("usage: embed OUTPUT SYMBOL (FILE | --named FILE...)\n", stderr);
        return 2;
    }
    fprintf(out, "#include <stddef.h>\nconst char %s[] = {\n", argv[2]);
    for (int i = named ? 4 : 3; i < argc; i++) {
        if (named)
            put_name(out, argv[i]);
        if (put_file(out, argv[i]) != 0) {
            perror(argv[i]);
            fclose(out);
            return 1;
        }
        if (named)
            put(out, 0);
    }
    fprintf(out, "0};\nconst size_t %s_size = %zu;\n", argv[2], written);
    return fclose(out) != 0;
}
