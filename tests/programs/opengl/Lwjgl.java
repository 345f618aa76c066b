import org.lwjgl.opengl.Display;
import org.lwjgl.opengl.DisplayMode;
import org.lwjgl.opengl.GL11;

/** Draws as many frames as its argument says through LWJGL, as Minecraft does. */
public class Lwjgl {
    public static void main(String[] arguments) throws Exception {
        Display.setDisplayMode(new DisplayMode(160, 120));
        Display.create();
        for (int frame = 0; frame < Integer.parseInt(arguments[0]); frame++) {
            GL11.glClearColor(frame % 64 / 64f, 0, 0, 1);
            GL11.glClear(GL11.GL_COLOR_BUFFER_BIT);
            GL11.glRectf(-0.5f, -0.5f, 0.5f, 0.5f);
            Display.update();
            Thread.sleep(8);
        }
        Display.destroy();
    }
}
