using Barelog.Client.Producing;
using Barelog.Client.Routing;

namespace Barelog.Client;

/// <summary>The settings of a <see cref="Producer"/>.</summary>
public sealed record ProducerOptions
{
    /// <summary>How many bytes of records may await their outcomes before a send waits. 32 MiB by default.</summary>
    public long BufferBytes { get; init; } = 32 << 20;
}

/// <summary>Stores records in one partition, each once and in the order in which it takes them, also across failovers.</summary>
/// <remarks>
/// Any thread may use it. The first record that fails ends the producer, and all later ones fail too. So the partition
/// has the records up to some point, and none after it. Other writers' records may fall between its batches.
/// </remarks>
public sealed class Producer : IAsyncDisposable
{
    private readonly BatchBuffer _buffer;
    private readonly Task _sending;

    internal Producer(Target target, TimeSpan deadline, ProducerOptions options)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(options.BufferBytes);
        _buffer = new BatchBuffer(options.BufferBytes);
        _sending = Task.Run(new Sender(target, deadline, _buffer).RunAsync);
    }

    /// <summary>
    /// Takes a copy of a record, and waits only while the buffer is full. To keep an order, await each send before
    /// the next. If it throws or is canceled, the record is not stored.
    /// </summary>
    /// <exception cref="BarelogException">An earlier record has failed.</exception>
    public ValueTask<Receipt> SendAsync(ReadOnlyMemory<byte> record, CancellationToken cancellationToken = default)
    {
        try
        {
            return !cancellationToken.IsCancellationRequested && _buffer.TryAdd(record.Span, out var receipt) is null
                ? new(receipt)
                : SendWhenThereIsRoomAsync(record, cancellationToken);
        }
        catch (BarelogException error)
        {
            return ValueTask.FromException<Receipt>(error);
        }
    }

    /// <summary>Waits until all records so far are stored.</summary>
    /// <param name="cancellationToken">Ends the wait. The records are sent all the same.</param>
    /// <exception cref="BarelogException">The failure of the first record that has failed.</exception>
    public Task FlushAsync(CancellationToken cancellationToken = default) => _buffer.FlushAsync(cancellationToken);

    /// <summary>
    /// Waits until every record has its outcome, and ends the session. It does not throw, so use
    /// <see cref="FlushAsync"/> or the receipts to learn of a failure.
    /// </summary>
    public ValueTask DisposeAsync()
    {
        _buffer.Dispose();
        return new(_sending);
    }

    private async ValueTask<Receipt> SendWhenThereIsRoomAsync(ReadOnlyMemory<byte> record, CancellationToken cancellationToken)
    {
        while (!cancellationToken.IsCancellationRequested)
        {
            if (_buffer.TryAdd(record.Span, out var receipt) is not { } room)
            {
                return receipt;
            }

            await room.WaitAsync(cancellationToken).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }

        throw new WriteCanceledException(isOutcomeUnknown: false, cancellationToken);
    }
}
