/* The library function that two programs share. Its callers decide the probability of its branch. */
unsigned long often(unsigned long value);
unsigned long seldom(unsigned long value);

unsigned long choose(unsigned long value, unsigned long per_mille)
{
    if ((value >> 33) % 1000 < per_mille)
        return often(value) + 1;
    return seldom(value) ^ 5;
}
