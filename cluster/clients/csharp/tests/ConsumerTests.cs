using Barelog.Client;
using Barelog.Client.Consuming;

namespace Barelog.Tests;

internal static class ConsumerTests
{
    public static async Task AllWaysToReadGoOnFromEachOther()
    {
        await using var consumer = ConsumerOfSixRecords();

        await foreach (var record in consumer.ReadAllAsync())
        {
            Assert.Equal((0L, 1L), (record.Offset, consumer.Position));
            break;
        }

        Assert.Sequence([1L, 2], (await consumer.ReadBatchAsync()).Select(record => record.Offset));
        Assert.Sequence([3L, 4, 5], (await consumer.ReadBatchAsync()).Select(record => record.Offset));
        Assert.Equal(6, consumer.Position);
    }

    public static async Task ACanceledLoopLosesNoRecord()
    {
        await using var consumer = ConsumerOfSixRecords();
        using var stop = new CancellationTokenSource();

        await Assert.ThrowsAsync<OperationCanceledException>(async () =>
        {
            await foreach (var _ in consumer.ReadAllAsync().WithCancellation(stop.Token))
            {
                await stop.CancelAsync();
            }
        });

        Assert.Equal(1, (await consumer.ReadAsync()).Offset);
    }

    public static async Task AFailureComesAfterTheRecordsBeforeItAndStays()
    {
        await using var consumer = ConsumerOfSixRecords(new(BarelogErrorKind.Trimmed, "trimmed"));
        await consumer.ReadBatchAsync();
        await consumer.ReadBatchAsync();

        for (var time = 0; time < 2; time++)
        {
            Assert.Equal(BarelogErrorKind.Trimmed, (await Assert.ThrowsAsync<BarelogException>(() => consumer.ReadAsync().AsTask())).Kind);
        }
    }

    public static async Task DisposalEndsAReadThatWaits()
    {
        var consumer = ConsumerOfSixRecords();
        await consumer.ReadBatchAsync();
        await consumer.ReadBatchAsync();
        var read = consumer.ReadAsync().AsTask();

        await consumer.DisposeAsync();

        await Assert.ThrowsAsync<ObjectDisposedException>(() => read);
    }

    public static async Task ARangeThatDoesNotAdvanceEndsIt()
    {
        var range = new FetchResult { Records = [new(0, default, default)], NextOffset = 1, EndOffset = 1 };
        await using var consumer = new Consumer(new ReadAhead((_, _) => Task.FromResult(range), from: null), position: 0, stored: null);
        await consumer.ReadAsync();

        Assert.Equal(BarelogErrorKind.Protocol, (await Assert.ThrowsAsync<BarelogException>(() => consumer.ReadAsync().AsTask())).Kind);
    }

    private static Consumer ConsumerOfSixRecords(BarelogException? end = null)
    {
        return new(new ReadAhead(FetchAsync, from: null), position: 0, stored: null);

        async Task<FetchResult> FetchAsync(FetchOptions options, CancellationToken token)
        {
            var from = options.From ?? 0;
            if (from == 6)
            {
                await (end is null ? Task.Delay(Timeout.Infinite, token) : throw end);
            }

            var records = Enumerable.Range(0, 3).Select(index => new StoredRecord(from + index, default, default)).ToArray();
            return new() { Records = records, NextOffset = from + 3, EndOffset = 6 };
        }
    }
}
