/* Runs a biased branch for some tenths of a second without needing arguments, like the README's example. */
volatile unsigned long busy_sink;

int main(void)
{
    for (unsigned long round = 0; round < 500000000; round++)
        if (round % 10 == 0)
            busy_sink += round;
    return 0;
}
