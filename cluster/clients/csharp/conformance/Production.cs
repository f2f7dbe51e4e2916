using System.Buffers.Binary;
using Barelog.Client;

namespace Barelog.Adapter;

/// <summary>Gives a producer numbered records, and folds their outcomes into runs as they come.</summary>
internal sealed class Production(Producer producer)
{
    private const int FoldEvery = 1024;

    private readonly Queue<Receipt> _awaited = new();
    private readonly List<Run> _runs = [];
    private uint _sent;

    public Producer Producer => producer;

    public async Task ProduceAsync(long count, int size, CancellationToken token)
    {
        var record = new byte[size];
        for (; count > 0; count--)
        {
            BinaryPrimitives.WriteUInt32BigEndian(record, _sent);
            _awaited.Enqueue(await producer.SendAsync(record, token));
            if (++_sent % FoldEvery == 0)
            {
                await FoldAsync(waits: false, token);
            }
        }
    }

    public async Task<object[]> GetRunsAsync(CancellationToken token)
    {
        await FoldAsync(waits: true, token);
        return _runs.Select(object (run) => run.Error is { } error
            ? new { run.Count, error.Kind, Unknown = error.IsOutcomeUnknown }
            : new { run.Count, run.Offset }).ToArray();
    }

    private async ValueTask FoldAsync(bool waits, CancellationToken token)
    {
        for (; _awaited.TryPeek(out var receipt) && (waits || receipt.IsCompleted); _awaited.Dequeue())
        {
            try
            {
                Note(await receipt.GetOffsetAsync(token), null);
            }
            catch (BarelogException error)
            {
                Note(0, error);
            }
        }
    }

    private void Note(long offset, BarelogException? error)
    {
        if (_runs is not [.., var last] || !last.GoesOnWith(offset, error))
        {
            _runs.Add(last = new Run(offset, error));
        }

        last.Count++;
    }

    private sealed record Run(long Offset, BarelogException? Error)
    {
        public long Count { get; set; }

        public bool GoesOnWith(long offset, BarelogException? error) => error is null
            ? Error is null && offset == Offset + Count
            : Error?.Kind == error.Kind && Error.IsOutcomeUnknown == error.IsOutcomeUnknown;
    }
}
