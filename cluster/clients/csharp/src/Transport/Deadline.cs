namespace Barelog.Client.Transport;

/// <summary>When a call must end.</summary>
internal readonly struct Deadline
{
    // A retry that is cut off would turn "not stored" into "unknown".
    private static readonly TimeSpan s_margin = TimeSpan.FromMilliseconds(250);

    private readonly TimeSpan _end;
    private readonly TimeSpan _lastRetry;

    public Deadline(TimeSpan fromNow)
    {
        _end = Clock.Now + fromNow;
        _lastRetry = _end - Clock.Min(s_margin, fromNow / 4);
    }

    public TimeSpan Remaining => Clock.Until(_end);

    public TimeSpan RemainingForRetries => Clock.Until(_lastRetry);

    public bool AllowsRetry => RemainingForRetries > TimeSpan.Zero;
}
