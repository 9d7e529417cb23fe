/* Build tool: writes a C file that holds other files' bytes.
 *
 *     embed OUTPUT SYMBOL FILE
 *     embed OUTPUT SYMBOL --modules ROOT FILE...
 *
 * The first defines SYMBOL as the file's text. The second defines it as "name\0text\0" for each
 * Python file, where the name of ROOT/a/b.py is a.b.
 * SYMBOL_size is the length; a NUL follows. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static size_t written;

static void put(FILE *out, int byte)
{
    fprintf(out, "'\\x%02x',%s", (unsigned char)byte, ++written % 12 ? "" : "\n");
}

/* Returns false if `path` is not below `root`. */
static bool put_module_name(FILE *out, const char *root, const char *path)
{
    if (strncmp(path, root, strlen(root)) != 0)
        return false;
    path += strlen(root);
    for (const char *at = path + strspn(path, "/"); *at && *at != '.'; at++)
        put(out, *at == '/' ? '.' : *at);
    put(out, 0);
    return true;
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
    bool named = argc > 4 && strcmp(argv[3], "--modules") == 0;
    FILE *out = named || argc == 4 ? fopen(argv[1], "w") : NULL;
    if (!out) {
        fputs("usage: embed OUTPUT SYMBOL (FILE | --modules ROOT FILE...)\n", stderr);
        return 2;
    }
    fprintf(out, "#include <stddef.h>\nconst char %s[] = {\n", argv[2]);
    for (int i = named ? 5 : 3; i < argc; i++) {
        if (named && !put_module_name(out, argv[4], argv[i])) {
            fprintf(stderr, "%s is not below %s\n", argv[i], argv[4]);
            fclose(out);
            return 1;
        }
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
