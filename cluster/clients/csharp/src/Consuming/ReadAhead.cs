using System.Runtime.ExceptionServices;
using System.Threading.Channels;

namespace Barelog.Client.Consuming;

/// <summary>Fetches one range after another ahead of a consumer, through any number of failovers.</summary>
internal sealed class ReadAhead : IAsyncDisposable
{
    private static readonly FetchOptions s_range = new() { MaxBytes = 4 << 20, Wait = TimeSpan.FromSeconds(20) };
    private static readonly TimeSpan s_pause = TimeSpan.FromMilliseconds(200);

    private readonly Channel<IReadOnlyList<StoredRecord>> _ranges = Channel.CreateBounded<IReadOnlyList<StoredRecord>>(1);
    private readonly CancellationTokenSource _disposal = new();
    private readonly Task _fetching;
    private ExceptionDispatchInfo? _failure;

    /// <summary>With no offset, it begins at the first record that is kept.</summary>
    public ReadAhead(Func<FetchOptions, CancellationToken, Task<FetchResult>> fetch, long? from) =>
        _fetching = Task.Run(() => RunAsync(fetch, from, _disposal.Token));

    public bool IsDisposed => _disposal.IsCancellationRequested;

    /// <summary>Gives at least one record. After the last range it throws what has ended the fetching, every time.</summary>
    public async ValueTask<IReadOnlyList<StoredRecord>> TakeAsync(CancellationToken cancellationToken)
    {
        try
        {
            return await _ranges.Reader.ReadAsync(cancellationToken).ConfigureAwait(false);
        }
        catch (ChannelClosedException)
        {
            _failure?.Throw();
            throw new ObjectDisposedException("Consumer", "The consumer was disposed during the read.");
        }
    }

    public async ValueTask DisposeAsync()
    {
        await _disposal.CancelAsync().ConfigureAwait(false);
        await _fetching.ConfigureAwait(false);
    }

    private async Task RunAsync(Func<FetchOptions, CancellationToken, Task<FetchResult>> fetch, long? from, CancellationToken cancellationToken)
    {
        try
        {
            while (true)
            {
                try
                {
                    var range = await fetch(s_range with { From = from }, cancellationToken).ConfigureAwait(false);
                    if (range.Records.Count > 0)
                    {
                        if (range.Records[0].Offset < from)
                        {
                            throw new BarelogException(
                                BarelogErrorKind.Protocol, $"The answer begins before offset {from}. Check the roster's addresses.");
                        }

                        from = range.NextOffset;
                        await _ranges.Writer.WriteAsync(range.Records, cancellationToken).ConfigureAwait(false);
                    }
                }
                catch (BarelogException error) when (error.Kind is BarelogErrorKind.Unreachable or BarelogErrorKind.Unavailable or BarelogErrorKind.Busy)
                {
                    await Task.Delay(s_pause, cancellationToken).ConfigureAwait(false);
                }
            }
        }
        catch (Exception error)
        {
            _failure = IsDisposed ? null : ExceptionDispatchInfo.Capture(error);
            _ranges.Writer.Complete();
        }
    }
}
