using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace Barelog.Client.Transport;

/// <summary>Monotonic time.</summary>
internal static class Clock
{
    /// <summary>Less than .NET's timers can count, with room for a long poll on top.</summary>
    public static readonly TimeSpan Forever = TimeSpan.FromDays(20);

    public static TimeSpan Now => Stopwatch.GetElapsedTime(0);

    public static TimeSpan Until(TimeSpan moment) => Max(TimeSpan.Zero, moment - Now);

    public static TimeSpan Min(TimeSpan one, TimeSpan other) => one < other ? one : other;

    public static TimeSpan Max(TimeSpan one, TimeSpan other) => one > other ? one : other;

    /// <summary>Checks a time limit that the user gave.</summary>
    public static TimeSpan Limit(TimeSpan limit, [CallerArgumentExpression(nameof(limit))] string? parameter = null)
    {
        if (limit == Timeout.InfiniteTimeSpan)
        {
            return Forever;
        }

        ArgumentOutOfRangeException.ThrowIfLessThanOrEqual(limit, TimeSpan.Zero, parameter);
        return Min(limit, Forever);
    }
}
