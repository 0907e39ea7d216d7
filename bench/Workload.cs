// workload.rb's deep stack, for .NET: 100 frames, of which the JIT inlines half.
using System;
using System.Runtime.CompilerServices;

static class Workload
{
    static long sink;

    static void Main()
    {
        Console.WriteLine(Environment.ProcessId);
        while (true) sink = Kept(50);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Kept(int depth) => depth == 0 ? Count() : Inlined(depth) + 1;

    static long Inlined(int depth) => Kept(depth - 1) + 1;

    static long Count()
    {
        long value = sink;
        for (int count = 0; count < 20000; count++) value = value * 31 + count;
        return value;
    }
}
