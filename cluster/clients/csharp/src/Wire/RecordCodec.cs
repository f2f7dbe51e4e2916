using System.Buffers.Binary;

namespace Barelog.Client.Wire;

/// <summary>The binary bodies of batches, imports and ranges.</summary>
internal static class RecordCodec
{
    public const string MediaType = "application/vnd.barelog.records";
    public const int LengthBytes = sizeof(int);

    private const int TimeBytes = sizeof(long);
    private const int RangeHeadBytes = 2 * sizeof(long);

    private static readonly long s_lastMicrosecond = MicrosecondsOf(DateTimeOffset.MaxValue);

    /// <summary>The first microsecond since 1970 that is not before this time.</summary>
    public static long MicrosecondsFrom(DateTimeOffset time) =>
        Math.Max(0, ((time - DateTimeOffset.UnixEpoch).Ticks + TimeSpan.TicksPerMicrosecond - 1) / TimeSpan.TicksPerMicrosecond);

    /// <summary>Writes a record's length and its bytes, and returns the rest of the destination.</summary>
    public static Span<byte> Write(Span<byte> destination, ReadOnlySpan<byte> record)
    {
        BinaryPrimitives.WriteInt32BigEndian(destination, record.Length);
        record.CopyTo(destination[LengthBytes..]);
        return destination[(LengthBytes + record.Length)..];
    }

    public static int BodySize(long bytes) => bytes <= Array.MaxLength
        ? (int)bytes
        : throw new BarelogException(BarelogErrorKind.TooLarge, "The request would have 2 GiB or more. Split it.");

    public static byte[] EncodeBatch(IEnumerable<ReadOnlyMemory<byte>> records)
    {
        ArgumentNullException.ThrowIfNull(records);
        var all = records.ToArray();
        if (all.Length == 0)
        {
            throw new ArgumentException("A batch has at least one record.", nameof(records));
        }

        var body = new byte[BodySize(all.Sum(record => (long)LengthBytes + record.Length))];
        var rest = body.AsSpan();
        foreach (var record in all)
        {
            rest = Write(rest, record.Span);
        }

        return body;
    }

    public static byte[] EncodeImport(IEnumerable<TimedRecord> records)
    {
        ArgumentNullException.ThrowIfNull(records);
        var all = records.ToArray();
        var body = new byte[BodySize(all.Sum(record => (long)TimeBytes + LengthBytes + record.Data.Length))];
        var rest = body.AsSpan();
        foreach (var (time, data) in all)
        {
            if (time < DateTimeOffset.UnixEpoch)
            {
                throw new ArgumentException("A record's time cannot lie before 1970.", nameof(records));
            }

            BinaryPrimitives.WriteInt64BigEndian(rest, MicrosecondsOf(time));
            rest = Write(rest[TimeBytes..], data.Span);
        }

        return body;
    }

    public static FetchResult DecodeRange(ReadOnlyMemory<byte> body)
    {
        Require(body.Length >= RangeHeadBytes);
        var next = BinaryPrimitives.ReadInt64BigEndian(body.Span);
        var end = BinaryPrimitives.ReadInt64BigEndian(body.Span[sizeof(long)..]);
        var rest = body[RangeHeadBytes..];

        // Offsets count back from the next one, so the records are counted first.
        var count = 0;
        for (var uncounted = rest; !uncounted.IsEmpty; count++)
        {
            Take(ref uncounted, offset: 0);
        }

        Require(next >= count && end >= 0);
        var records = new StoredRecord[count];
        for (var index = 0; index < count; index++)
        {
            records[index] = Take(ref rest, next - count + index);
        }

        return new() { Records = records, NextOffset = next, EndOffset = end };
    }

    private static StoredRecord Take(ref ReadOnlyMemory<byte> rest, long offset)
    {
        const int Head = TimeBytes + LengthBytes;
        Require(rest.Length >= Head);
        var time = BinaryPrimitives.ReadInt64BigEndian(rest.Span);
        var length = BinaryPrimitives.ReadInt32BigEndian(rest.Span[TimeBytes..]);
        Require(time >= 0 && time <= s_lastMicrosecond && length >= 0 && length <= rest.Length - Head);
        var data = rest.Slice(Head, length);
        rest = rest[(Head + length)..];
        return new(offset, DateTimeOffset.UnixEpoch.AddTicks(time * TimeSpan.TicksPerMicrosecond), data);
    }

    private static long MicrosecondsOf(DateTimeOffset time) => (time - DateTimeOffset.UnixEpoch).Ticks / TimeSpan.TicksPerMicrosecond;

    private static void Require(bool condition)
    {
        if (!condition)
        {
            throw new BarelogException(BarelogErrorKind.Protocol, "The answer is not a range of records. Check the roster's addresses.");
        }
    }
}
