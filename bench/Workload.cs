// workload.rb's deep stack, for .NET: 100 frames, of which the JIT inlines half.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Workload
{
    const PosixSignal User1 = (PosixSignal)10;
    static long rounds, sink;

    static void Main()
    {
        var clock = Stopwatch.StartNew();
        using var progress = PosixSignalRegistration.Create(User1, signal =>
        {
            signal.Cancel = true;
            Console.WriteLine($"{clock.Elapsed.TotalSeconds} {rounds}");
        });
        Console.WriteLine("ready");
        for (;; rounds++) sink = Kept(50);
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
