package barelog.conformance;

import barelog.client.Consumer;
import barelog.client.Partition;
import java.util.stream.Stream;

/** The calls of the consumer. */
final class Consuming {
  private Consumer consumer;

  Object perform(Partition partition, Line call) {
    switch (call.text("op")) {
      case "consumer" -> open(partition.newConsumer(), call);
      case "consume" -> {
        return Stream.generate(consumer::next).limit(call.number("count")).toList();
      }
      case "consumer_position" -> {
        return consumer.position();
      }
      case "commit" -> consumer.commit();
      default -> consumer.close();
    }
    return null;
  }

  private void open(Consumer.Builder builder, Line call) {
    call.optionalText("name").ifPresent(builder::name);
    call.optionalNumber("from").ifPresent(builder::startAt);
    call.time("since").ifPresent(builder::startAt);
    if (call.flag("end")) {
      builder.startAtEnd();
    }
    Consumer opened = builder.open();
    if (consumer != null) {
      consumer.close();
    }
    consumer = opened;
  }
}
