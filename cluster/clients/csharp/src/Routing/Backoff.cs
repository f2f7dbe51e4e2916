using Barelog.Client.Transport;

namespace Barelog.Client.Routing;

/// <summary>The pauses between the passes of one call.</summary>
internal sealed class Backoff(Deadline deadline)
{
    // It is short beside an election, so that a new primary is found soon after it has won.
    private const double MaxMilliseconds = 200;

    private double _milliseconds = 10;

    /// <summary>Returns whether there is time for another try. A cancellation ends the pause, and does not throw.</summary>
    public async Task<bool> PauseAsync(CancellationToken cancellationToken)
    {
        var pause = TimeSpan.FromMilliseconds(_milliseconds * (1 + Random.Shared.NextDouble()) / 2);
        var remaining = deadline.RemainingForRetries;
        _milliseconds = Math.Min(2 * _milliseconds, MaxMilliseconds);
        await Task.Delay(Clock.Min(pause, remaining), cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);

        // A timer may fire early, so the clock alone would allow a burst of passes at the end.
        return pause < remaining && deadline.AllowsRetry;
    }
}
