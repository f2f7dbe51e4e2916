using System.Runtime.CompilerServices;
using Barelog.Client.Consuming;

namespace Barelog.Client;

/// <summary>Gives a partition's records in order, each once, and waits at the end for more.</summary>
/// <remarks>
/// It reads up to 12 MiB ahead, and waits for as long as the cluster is away. Its reads throw
/// <see cref="BarelogException"/> once the next record is trimmed or lost, or the partition is deleted. A read that is
/// canceled loses no record. Make one call at a time.
/// </remarks>
public sealed class Consumer : IAsyncDisposable
{
    private readonly ReadAhead _readAhead;
    private readonly StoredPosition? _stored;
    private IReadOnlyList<StoredRecord> _range = [];
    private int _given;

    internal Consumer(ReadAhead readAhead, long position, StoredPosition? stored) =>
        (_readAhead, Position, _stored) = (readAhead, position, stored);

    /// <summary>The offset after the last record that it has given.</summary>
    public long Position { get; private set; }

    /// <summary>Gives the next record.</summary>
    public async ValueTask<StoredRecord> ReadAsync(CancellationToken cancellationToken = default)
    {
        await FillAsync(cancellationToken).ConfigureAwait(false);
        var record = _range[_given++];
        Position = record.Offset + 1;
        return record;
    }

    /// <summary>Gives the next records, at least one.</summary>
    public async ValueTask<IReadOnlyList<StoredRecord>> ReadBatchAsync(CancellationToken cancellationToken = default)
    {
        await FillAsync(cancellationToken).ConfigureAwait(false);
        var records = _given == 0 ? _range : _range.Skip(_given).ToArray();
        (_range, _given, Position) = ([], 0, records[^1].Offset + 1);
        return records;
    }

    /// <summary>Gives one record after another, without end. After a loop is left, another goes on where it stopped.</summary>
    public async IAsyncEnumerable<StoredRecord> ReadAllAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        while (true)
        {
            yield return await ReadAsync(cancellationToken).ConfigureAwait(false);
        }
    }

    /// <summary>
    /// Stores <see cref="Position"/> under its name, so that the next consumer of that name goes on from there. It
    /// fails with <see cref="BarelogErrorKind.WrongPosition"/> if anyone else has changed the stored position.
    /// </summary>
    /// <exception cref="InvalidOperationException">The consumer has no name.</exception>
    public Task CommitAsync(CancellationToken cancellationToken = default)
    {
        ObjectDisposedException.ThrowIf(_readAhead.IsDisposed, this);
        return _stored?.AdvanceAsync(Position, cancellationToken)
            ?? throw new InvalidOperationException("The consumer has no name to store its position under. Set ConsumerOptions.Name.");
    }

    /// <summary>Stops reading ahead. It does not commit.</summary>
    public ValueTask DisposeAsync() => _readAhead.DisposeAsync();

    private async ValueTask FillAsync(CancellationToken cancellationToken)
    {
        ObjectDisposedException.ThrowIf(_readAhead.IsDisposed, this);
        cancellationToken.ThrowIfCancellationRequested();
        if (_given == _range.Count)
        {
            (_range, _given) = (await _readAhead.TakeAsync(cancellationToken).ConfigureAwait(false), 0);
        }
    }
}
