#include "pool/toolchains_user.h"

static const char *const names[] = {
    "PATH",
    "HOME",
    "JAVA_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "UV_PYTHON_INSTALL_DIR",
};

struct json *toolchains_user_variables(const struct json *env)
{
    struct json *picked = json_new_object();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = json_get_string(env, names[i]);
        if (value && *value)
            json_set_string(picked, names[i], value);
    }
    return picked;
}
