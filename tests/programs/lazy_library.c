/* The dynamic linker calls choose() while it binds the first call to bound_lazily(). */
void leaf(void);

static void chosen(void)
{
}

__attribute__((used)) static void (*choose(void))(void)
{
    leaf();
    return chosen;
}

void bound_lazily(void) __attribute__((ifunc("choose")));
