import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.tokenattributes.PositionIncrementAttribute;
import org.apache.lucene.analysis.tokenattributes.TermToBytesRefAttribute;
import org.apache.lucene.util.ArrayUtil;
import org.apache.lucene.util.BytesRef;
import org.apache.lucene.util.BytesRefHash;
import org.apache.lucene.util.IntsRefBuilder;

/**
 * Counts the terms of documents as Lucene's indexer does, for gpusparse_pyserini/_anserini/counting.py.
 *
 * <p>Integers are little-endian int32. Strings are UTF-8, each followed by END.
 */
public final class TermCounter {
  private static final byte END = (byte) 0xFF; // which does not occur in UTF-8

  private final BytesRefHash terms = new BytesRefHash();
  private final IntsRefBuilder postings = new IntsRefBuilder();
  /** For each term, the place in `postings` of its latest count. */
  private int[] latest = new int[0];

  /**
   * Analyses texts. Any thread may call this.
   *
   * <p>Returns the number of postings; each text's length and number of terms; a term and a count for each posting;
   * and then the terms, which those refer to by their order.
   */
  public byte[] count(Analyzer analyzer, byte[] texts) throws IOException {
    TermCounter batch = new TermCounter();
    IntsRefBuilder documents = new IntsRefBuilder();
    for (int start = 0, stop; start < texts.length; start = stop + 1) {
      stop = endOfString(texts, start);
      int first = batch.postings.length();
      documents.append(batch.add(analyzer, new String(texts, start, stop - start, StandardCharsets.UTF_8)));
      documents.append((batch.postings.length() - first) / 2);
    }
    byte[] strings = batch.terms();
    int integers = 1 + documents.length() + batch.postings.length();
    ByteBuffer out = buffer(integers * Integer.BYTES + strings.length);
    out.asIntBuffer()
        .put(batch.postings.length() / 2)
        .put(documents.ints(), 0, documents.length())
        .put(batch.postings.ints(), 0, batch.postings.length());
    return out.put(integers * Integer.BYTES, strings).array();
  }

  /** Each string's place among all of this counter's `terms`, which new ones join. */
  public byte[] number(byte[] strings) {
    IntsRefBuilder numbers = new IntsRefBuilder();
    for (int start = 0, stop; start < strings.length; start = stop + 1) {
      stop = endOfString(strings, start);
      numbers.append(numberOf(new BytesRef(strings, start, stop - start)));
    }
    ByteBuffer out = buffer(numbers.length() * Integer.BYTES);
    out.asIntBuffer().put(numbers.ints(), 0, numbers.length());
    return out.array();
  }

  public byte[] terms() {
    ByteArrayOutputStream strings = new ByteArrayOutputStream();
    BytesRef term = new BytesRef();
    for (int number = 0; number < terms.size(); number++) {
      terms.get(number, term);
      strings.write(term.bytes, term.offset, term.length);
      strings.write(END);
    }
    return strings.toByteArray();
  }

  /** Appends a text's postings, and returns its length, in which terms at one position count once. */
  private int add(Analyzer analyzer, String text) throws IOException {
    int first = postings.length();
    int length = 0;
    try (TokenStream tokens = analyzer.tokenStream("contents", text)) {
      TermToBytesRefAttribute term = tokens.getAttribute(TermToBytesRefAttribute.class);
      PositionIncrementAttribute step = tokens.addAttribute(PositionIncrementAttribute.class);
      tokens.reset();
      while (tokens.incrementToken()) {
        length += step.getPositionIncrement() > 0 ? 1 : 0;
        int number = numberOf(term.getBytesRef());
        latest = ArrayUtil.grow(latest, number + 1);
        if (latest[number] <= first) {
          postings.append(number);
          latest[number] = postings.length();
          postings.append(0);
        }
        postings.ints()[latest[number]]++;
      }
      tokens.end();
    }
    return length;
  }

  private int numberOf(BytesRef term) {
    int added = terms.add(term);
    return added < 0 ? -added - 1 : added;
  }

  private static int endOfString(byte[] strings, int start) {
    int stop = start;
    while (strings[stop] != END) {
      stop++;
    }
    return stop;
  }

  private static ByteBuffer buffer(int bytes) {
    return ByteBuffer.allocate(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
