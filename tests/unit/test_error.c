#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

#include "base/error.h"

Test(error, a_lack_of_descriptors_names_the_limit)
{
    struct error err;
    errno = EMFILE;
    cr_assert_eq(error_errno(&err, "cannot open %s", "it"), -EMFILE);
    cr_assert(strstr(err.text, "cannot open it: Too many open files"), "%s", err.text);
    cr_assert(strstr(err.text, "ulimit -n") && strstr(err.text, "LimitNOFILE"), "%s", err.text);

    errno = ENOENT;
    cr_assert_eq(error_errno(&err, "cannot open %s", "it"), -ENOENT);
    cr_assert_str_eq(err.text, "cannot open it: No such file or directory");
}
