using Barelog.Client;
using Barelog.Client.Producing;

namespace Barelog.Tests;

internal static class BatchingTests
{
    public static void ABatchEndsBeforeItsLimitUnlessItHasOneRecord()
    {
        using var buffer = new BatchBuffer(32 << 20);
        foreach (var size in Enumerable.Repeat(0, 65_537).Append(BatchBuffer.BatchBytes).Append(1))
        {
            Add(buffer, size);
        }

        Assert.Sequence([65_536, 1, 1, 1], Enumerable.Range(0, 4).Select(_ => Take(buffer).Count));
    }

    public static async Task ABatchThatIsNotFullComesAfterItsLinger()
    {
        using var buffer = new BatchBuffer(100);
        Add(buffer, 1);

        Batch? batch;
        while ((batch = buffer.TryTake(lingers: true, out var change)) is null)
        {
            await change;
        }

        Assert.Equal("0000000100", Convert.ToHexString(batch.Body.Span));
    }

    public static void AnEmptyBufferTakesAnyRecordAndAFullOneMakesTheCallerWait()
    {
        using var buffer = new BatchBuffer(10);
        Add(buffer, 100);

        var room = buffer.TryAdd([], out _);
        Assert.True(room is { IsCompleted: false });
        buffer.Release(Take(buffer).Size);

        Assert.True(room is { IsCompleted: true });
    }

    public static async Task ReceiptsFollowTheirRecordsThroughSplits()
    {
        var batch = new Batch(1);
        var receipts = Enumerable.Range(0, 6).Select(number => batch.Add([(byte)number])).ToArray();
        var fourth = receipts[3].GetOffsetAsync();

        var middle = batch.SplitOff(20)!;
        var head = middle.SplitOff(14)!;
        Assert.Equal("0000000102" + "0000000103", Convert.ToHexString(middle.Body.Span));
        head.Store(100);
        Assert.Sequence([true, true, false, false, false, false], receipts.Select(receipt => receipt.IsCompleted));
        middle.Store(200);
        batch.Outcome.Fail(new(BarelogErrorKind.Full, "full"));

        Assert.Equal((101L, 200L, 201L), (await receipts[1].GetOffsetAsync(), await receipts[2].GetOffsetAsync(), await fourth));
        Assert.Equal(BarelogErrorKind.Full, (await Assert.ThrowsAsync<BarelogException>(() => receipts[4].GetOffsetAsync().AsTask())).Kind);
    }

    private static void Add(BatchBuffer buffer, int size) => Assert.True(buffer.TryAdd(new byte[size], out _) is null);

    private static Batch Take(BatchBuffer buffer) => buffer.TryTake(lingers: false, out _)!;
}
