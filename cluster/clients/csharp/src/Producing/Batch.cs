using System.Buffers;
using System.Buffers.Binary;
using Barelog.Client.Wire;

namespace Barelog.Client.Producing;

/// <summary>Records that travel in one append, already in the form of its body.</summary>
internal sealed class Batch
{
    private byte[] _array;
    private int _start;

    /// <summary>Arrays of a batch's size live on the large object heap, so they are rented.</summary>
    public Batch(int capacity) => _array = ArrayPool<byte>.Shared.Rent(capacity);

    private Batch(byte[] array) => _array = array;

    public int Size { get; private set; }

    public int Count { get; private set; }

    public Outcome Outcome { get; private set; } = new();

    /// <summary>Whether an attempt under its present session and number may have taken effect.</summary>
    public bool IsInDoubt { get; set; }

    public ReadOnlyMemory<byte> Body => _array.AsMemory(_start, Size);

    /// <summary>The parts of a split batch share its array, which the last of them gives back.</summary>
    private bool OwnsArray { get; init; } = true;

    public Receipt Add(ReadOnlySpan<byte> record)
    {
        var size = Size + RecordCodec.LengthBytes + record.Length;
        if (size > _array.Length)
        {
            var larger = ArrayPool<byte>.Shared.Rent(size);
            Body.CopyTo(larger);
            ArrayPool<byte>.Shared.Return(_array);
            _array = larger;
        }

        RecordCodec.Write(_array.AsSpan(Size), record);
        Size = size;
        return new(Outcome, Count++);
    }

    /// <summary>Takes the first records off as a batch of at most so many bytes, or of one record, unless that is all of them.</summary>
    public Batch? SplitOff(int limit)
    {
        if (Size <= limit || Count == 1)
        {
            return null;
        }

        var (size, count) = (EndOfRecordAt(0), 1);
        for (; EndOfRecordAt(size) <= limit; count++)
        {
            size = EndOfRecordAt(size);
        }

        var head = new Batch(_array) { _start = _start, Size = size, Count = count, Outcome = Outcome, OwnsArray = false };
        Outcome = Outcome.SplitAfter(count);
        (_start, Size, Count) = (_start + size, Size - size, Count - count);
        return head;
    }

    /// <summary>No attempt may be using the body any more.</summary>
    public void Store(long firstOffset)
    {
        if (OwnsArray)
        {
            ArrayPool<byte>.Shared.Return(_array);
        }

        Outcome.Store(firstOffset);
    }

    private int EndOfRecordAt(int start) => start + RecordCodec.LengthBytes + BinaryPrimitives.ReadInt32BigEndian(Body.Span[start..]);
}
