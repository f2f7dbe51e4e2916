using Barelog.Client.Wire;

namespace Barelog.Client.Producing;

/// <summary>Gathers a producer's records into batches, and bounds the bytes that have no outcome. One task takes them.</summary>
internal sealed class BatchBuffer : IDisposable
{
    /// <summary>Only a first record takes a batch beyond this. So none has more than the 65,536 records that a server takes.</summary>
    public const int BatchBytes = 256 << 10;

    private static readonly TimeSpan s_linger = TimeSpan.FromMilliseconds(2);

    private readonly object _lock = new();
    private readonly Queue<Batch> _full = new();
    private readonly Timer _lingerTimer;
    private readonly long _capacity;
    private Batch? _open;
    private Receipt? _last;
    private BarelogException? _failure;
    private TaskCompletionSource? _roomAwaited;
    private TaskCompletionSource? _batchAwaited;
    private long _used;
    private int _lastSize;
    private bool _isDue;
    private bool _isClosed;

    public BatchBuffer(long capacity)
    {
        _capacity = capacity;
        _lingerTimer = new Timer(_ => EndLinger());
    }

    /// <summary>Whether it is closed, and every batch is taken.</summary>
    public bool IsDrained
    {
        get
        {
            lock (_lock)
            {
                return _isClosed && _open is null && _full.Count == 0;
            }
        }
    }

    /// <summary>Takes the record, or returns a task that ends when there may be room. An empty buffer takes any record.</summary>
    public Task? TryAdd(ReadOnlySpan<byte> record, out Receipt receipt)
    {
        var size = RecordCodec.BodySize((long)RecordCodec.LengthBytes + record.Length);
        lock (_lock)
        {
            if (_isClosed)
            {
                throw new ObjectDisposedException("Producer", "The producer is disposed. Make a new one.");
            }

            if (_failure is not null)
            {
                throw _failure.ForLaterRecord(isUnknown: false);
            }

            if (_used > 0 && _used + size > _capacity)
            {
                receipt = default;
                return Await(ref _roomAwaited);
            }

            if (_open is null || size > BatchBytes - _open.Size)
            {
                Seal();
                (_open, _isDue) = (new Batch(Math.Max(size, _lastSize)), false);
                _lingerTimer.Change(s_linger, Timeout.InfiniteTimeSpan);
                Wake(ref _batchAwaited);
            }

            _last = receipt = _open.Add(record);
            _used += size;
            return null;
        }
    }

    /// <summary>Gives the next batch, or a task that ends when there may be one.</summary>
    /// <param name="lingers">Whether a batch that is not full is kept until it is due.</param>
    /// <param name="change">Without a batch, this ends when it is worth asking again.</param>
    public Batch? TryTake(bool lingers, out Task change)
    {
        lock (_lock)
        {
            if (_full.Count == 0 && (!lingers || _isDue || _isClosed))
            {
                Seal();
            }

            change = _full.TryDequeue(out var batch) ? Task.CompletedTask : Await(ref _batchAwaited);
            return batch;
        }
    }

    /// <summary>Waits until all records so far are stored, or throws the failure of the first that is not.</summary>
    public async Task FlushAsync(CancellationToken cancellationToken)
    {
        Receipt? last;
        lock (_lock)
        {
            last = _last;
        }

        try
        {
            if (last is { } receipt)
            {
                await receipt.GetOffsetAsync(cancellationToken).ConfigureAwait(false);
            }
        }
        catch (BarelogException) when (_failure is not null)
        {
            throw _failure.Copy();
        }
    }

    public void Release(int bytes)
    {
        lock (_lock)
        {
            _used -= bytes;
            Wake(ref _roomAwaited);
        }
    }

    /// <summary>Refuses all further records, and returns the batches that were not taken.</summary>
    public Batch[] Fail(BarelogException failure)
    {
        lock (_lock)
        {
            _failure = failure;
            Seal();
            Wake(ref _roomAwaited);
            var untaken = _full.ToArray();
            _full.Clear();
            return untaken;
        }
    }

    /// <summary>Refuses all further records. Those that it has can still be taken.</summary>
    public void Dispose()
    {
        lock (_lock)
        {
            _isClosed = true;
            _lingerTimer.Dispose();
            Wake(ref _batchAwaited);
            Wake(ref _roomAwaited);
        }
    }

    private static Task Await(ref TaskCompletionSource? signal) =>
        (signal ??= new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;

    private static void Wake(ref TaskCompletionSource? signal)
    {
        signal?.SetResult();
        signal = null;
    }

    private void EndLinger()
    {
        lock (_lock)
        {
            _isDue = true;
            Wake(ref _batchAwaited);
        }
    }

    private void Seal()
    {
        if (_open is not null)
        {
            _lastSize = Math.Min(_open.Size, BatchBytes);
            _full.Enqueue(_open);
            _open = null;
        }
    }
}
