// Main calls Hoge, and Hoge calls Fuga. Once the code is optimised, Fuga is told that Main called it.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;

static class Program
{
    static void Main(string[] arguments)
    {
        long seconds = arguments.Length > 0 ? long.Parse(arguments[0]) : 2;
        long end = Environment.TickCount64 + seconds * 1000, value = 1;
        while (Environment.TickCount64 < end)
        {
            value = Hoge(value, ask: false);
        }
        // In the same code as the loop, which the JIT has optimised by now.
        Hoge(value, ask: true);
    }

#if NO_INLINING
    [MethodImpl(MethodImplOptions.NoInlining)]
#endif
    static long Hoge(long value, bool ask)
    {
#if TAIL_CALL
        // Too much to inline, so the JIT makes a jump of the call.
        long a = value, b = value >> 7, c = value >> 13, d = value >> 29;
        a += b * c / (d | 1); b ^= c * d / (a | 1); c += d * a / (b | 1); d ^= a * b / (c | 1);
        a -= b * d % (c | 1); b += c * a % (d | 1); c ^= d * b % (a | 1); d -= a * c % (b | 1);
        a ^= b * c / (d | 3); b -= c * d / (a | 3); c += d * a / (b | 3); d ^= a * b / (c | 3);
        a += b * d % (c | 3); b ^= c * a % (d | 3); c -= d * b % (a | 3); d += a * c % (b | 3);
        value = (a ^ b ^ c ^ d) & int.MaxValue;
#endif
        return Fuga(value, ask);
    }

#if SECURITY_ATTRIBUTE
    [System.Security.DynamicSecurityMethod]
#endif
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Fuga(long value, bool ask)
    {
        if (ask)
        {
            Console.WriteLine(new StackFrame(1).GetMethod().Name);
        }
        for (int round = 0; round < 500; round++)
        {
            value = (value * 31 + round) & int.MaxValue;
        }
        return value;
    }
}

#if SECURITY_ATTRIBUTE
namespace System.Security
{
    // The compiler knows this name, and has the JIT keep the frames of a method's callers.
    sealed class DynamicSecurityMethodAttribute : Attribute;
}
#endif
